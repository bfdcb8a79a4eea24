#include "record/probes/planner.h"

#include "base/message.h"
#include "record/probes/plan_packing.h"
#include "record/probes/plan_parts.h"

enum {
    NAMES_IN_BRIEF = 5
};

void planning_fail(struct planning *planning, guint pattern, char *text)
{
    g_free(planning->plan->failures->pdata[pattern]);
    planning->plan->failures->pdata[pattern] = text;
}

char *names_in_brief(const GPtrArray *names)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < MIN(names->len, NAMES_IN_BRIEF); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (const char *)names->pdata[i]);
    if (names->len > NAMES_IN_BRIEF)
        g_string_append_printf(text, " and %u more", names->len - NAMES_IN_BRIEF);
    return g_string_free(text, FALSE);
}

static bool fill_plan(struct planning *planning, GError **error)
{
    struct probe_plan *plan = planning->plan;
    plan_functions(planning);
    plan->function_count = plan->names->len;
    plan_markers(planning);
    return (plan->function_count <= PLAN_FUNCTIONS_MAX && plan->probes->len <= PLAN_PROBES_MAX) ||
           fail(error, "its %u matches would take %u probes, which is too many.\nNarrow the glob.",
                plan->function_count, plan->probes->len);
}

static bool fill_list(struct planning *planning, GError **error)
{
    const GPtrArray *patterns = planning->request->patterns;
    GPtrArray *lines = planning->plan->names;
    for (guint i = 0; i < patterns->len; i++) {
        const struct probe_pattern *pattern = patterns->pdata[i];
        (pattern->kind == PATTERN_MARKER ? list_markers : list_functions)(planning, pattern, lines);
    }
    return lines->len <= PLAN_LINES_MAX ||
           fail(error, "%u matches are too many to list.\nNarrow the glob.", lines->len);
}

GBytes *planner_run(GBytes *packed_request, const int *files)
{
    g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(pattern_free);
    struct plan_request request = {.file = files[0]};
    enum plan_task task = plan_request_unpack(packed_request, &request, patterns);
    struct planning planning = {.request = &request, .plan = plan_new()};
    for (guint i = 0; i < patterns->len; i++)
        g_ptr_array_add(planning.plan->failures, g_strdup(""));
    g_autoptr(GError) error = NULL;
    if (image_open(&planning.image, request.file, &error)) {
        symbol_list_read(&planning.symbols, &planning.image, request.path);
        (task == TASK_LIST ? fill_list : fill_plan)(&planning, &error);
        symbol_list_clear(&planning.symbols);
    }
    image_close(&planning.image);
    if (error) {
        plan_free(planning.plan);
        planning.plan = plan_new();
    }
    GBytes *answer = plan_pack(planning.plan, error ? error->message : "");
    plan_free(planning.plan);
    return answer;
}
