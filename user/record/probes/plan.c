#include "record/probes/plan.h"

#include <string.h>
#include <sys/stat.h>

#include "base/kernel_files.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "record/probes/binary_access.h"
#include "record/probes/plan_check.h"
#include "record/probes/plan_packing.h"
#include "record/probes/planner.h"

SANDBOX_JOB(planner_job, planner_run);

static const struct sandbox_limits plain_limits = {.milliseconds = 60000, .memory_bytes = 4096 * MIB};
/* Shorter, as a second attempt may follow. */
static const struct sandbox_limits dwarf_limits = {.milliseconds = 30000, .memory_bytes = 4096 * MIB};

struct probe_plan *plan_new(void)
{
    struct probe_plan *plan = g_new(struct probe_plan, 1);
    *plan = (struct probe_plan){
        .names = g_ptr_array_new_with_free_func(g_free),
        .probes = g_array_new(FALSE, FALSE, sizeof(struct planned_probe)),
        .markers = g_array_new(FALSE, FALSE, sizeof(struct planned_marker)),
        .facts = g_array_new(FALSE, FALSE, 1),
        .notices = g_ptr_array_new_with_free_func(g_free),
        .failures = g_ptr_array_new_with_free_func(g_free),
    };
    return plan;
}

void plan_free(struct probe_plan *plan)
{
    g_ptr_array_unref(plan->names);
    g_array_unref(plan->probes);
    g_array_unref(plan->markers);
    g_array_unref(plan->facts);
    g_ptr_array_unref(plan->notices);
    g_ptr_array_unref(plan->failures);
    g_free(plan);
}

/* Has a plan or a refusal. With neither, `loss` says what became of the planner. */
struct outcome {
    struct probe_plan *plan;
    char *refusal;
    GError *loss;
};

static void outcome_clear(struct outcome *outcome)
{
    g_clear_pointer(&outcome->plan, plan_free);
    g_clear_pointer(&outcome->refusal, g_free);
    g_clear_error(&outcome->loss);
}

#define AUTO_OUTCOME __attribute__((cleanup(outcome_clear)))

/* It tells apart the namesakes among the functions of --uprobe. */
static bool may_read_dwarf(const struct plan_request *request)
{
    for (guint i = 0; i < request->patterns->len; i++)
        if (((const struct probe_pattern *)request->patterns->pdata[i])->kind == PATTERN_FUNCTION)
            return request->dwarf != DWARF_NONE;
    return false;
}

static struct outcome ask_planner(enum plan_task task, const struct plan_request *request)
{
    struct outcome outcome = {0};
    g_autoptr(GBytes) packed = plan_request_pack(task, request);
    const struct sandbox_limits *limits = may_read_dwarf(request) ? &dwarf_limits : &plain_limits;
    g_autoptr(GBytes) answer =
        binary_access_run(&planner_job, request->file, request->path, packed, limits, &outcome.loss);
    if (!answer)
        return outcome;
    const char *refusal = NULL;
    struct probe_plan *plan = plan_unpack(answer, request, task, &refusal);
    struct stat status = {0};
    fstat(request->file, &status);
    if (plan && refusal[0])
        outcome.refusal = g_strdup(refusal);
    else if (plan && (task == TASK_LIST || plan_is_valid(plan, request, (uint64_t)status.st_size)))
        outcome.plan = g_steal_pointer(&plan);
    else
        fail(&outcome.loss, "it gave an invalid answer");
    g_clear_pointer(&plan, plan_free);
    return outcome;
}

static struct probe_plan *take_plan(struct outcome *outcome, GError **error)
{
    if (outcome->refusal)
        fail(error, "%s", outcome->refusal);
    else if (outcome->loss)
        fail(error, "a process was to read it, but %s.\nCheck the file with readelf.",
             outcome->loss->message);
    return g_steal_pointer(&outcome->plan);
}

struct probe_plan *plan_try(const struct plan_request *request, GError **error)
{
    AUTO_OUTCOME struct outcome outcome = ask_planner(TASK_PLAN, request);
    return take_plan(&outcome, error);
}

/* Damaged DWARF must cost no probes. */
static void retry_without_dwarf(struct outcome *outcome, struct plan_request request)
{
    g_autoptr(GError) first_loss = g_steal_pointer(&outcome->loss);
    request.dwarf = DWARF_NONE;
    *outcome = ask_planner(TASK_PLAN, &request);
    if (outcome->plan)
        g_ptr_array_add(outcome->plan->notices,
                        g_strdup_printf("probed functions of one name in %s are told apart without its debug "
                                        "information: a process was to read that, but %s.",
                                        request.path, first_loss->message));
}

struct probe_plan *plan_make(const struct plan_request *request, GError **error)
{
    AUTO_OUTCOME struct outcome outcome = ask_planner(TASK_PLAN, request);
    if (outcome.loss && may_read_dwarf(request))
        retry_without_dwarf(&outcome, *request);
    if (!outcome.loss)
        return take_plan(&outcome, error);
    struct probe_plan *plan = plan_new();
    for (guint i = 0; i < request->patterns->len; i++)
        g_ptr_array_add(plan->failures, g_strdup(""));
    g_ptr_array_add(
        plan->notices,
        g_strdup_printf("%s is not probed, and its calls are missing: a process was to read it, but %s.",
                        request->path, outcome.loss->message));
    return plan;
}

char *plan_list(const struct plan_request *request, GError **error)
{
    AUTO_OUTCOME struct outcome outcome = ask_planner(TASK_LIST, request);
    struct probe_plan *plan = take_plan(&outcome, error);
    if (!plan)
        return NULL;
    g_ptr_array_sort(plan->names, compare_strings);
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < plan->names->len; i++) {
        g_autofree char *line = text_printable(plan->names->pdata[i]);
        if (i == 0 || strcmp(plan->names->pdata[i], plan->names->pdata[i - 1]) != 0)
            g_string_append_printf(text, "%s\n", line);
    }
    plan_free(plan);
    return g_string_free(text, FALSE);
}
