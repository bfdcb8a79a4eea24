#include "probes/plan.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/kernel_files.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "probes/plan_parts.h"
#include "stacks/isolation.h"

/* A fault, or the plan. Texts are byte strings, as names need not be UTF-8. */
#define RESULT_TYPE "(ayaayuayayaayaayay)"

enum {
    NAMES_IN_BRIEF = 5
};

static const struct isolation_limits limits = {.milliseconds = 60000, .memory_bytes = 4096 * MIB};

static struct probe_plan *plan_new(void)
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

static GVariant *pack_texts(const GPtrArray *texts)
{
    return g_variant_new_bytestring_array((const char *const *)texts->pdata, texts->len);
}

static GVariant *pack_array(GArray *array)
{
    return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, array->data,
                                     (gsize)array->len * g_array_get_element_size(array), 1);
}

static void unpack_texts(GVariant *result, gsize index, GPtrArray *texts)
{
    g_autoptr(GVariant) child = g_variant_get_child_value(result, index);
    g_autofree const char **list = g_variant_get_bytestring_array(child, NULL);
    for (const char **text = list; *text; text++)
        g_ptr_array_add(texts, g_strdup(*text));
}

static void unpack_array(GVariant *result, gsize index, GArray *array)
{
    g_autoptr(GVariant) child = g_variant_get_child_value(result, index);
    gsize size = 0;
    const void *bytes = g_variant_get_fixed_array(child, &size, 1);
    g_array_append_vals(array, bytes, (guint)(size / g_array_get_element_size(array)));
}

struct job {
    const struct plan_request *request;
    void (*fill)(struct planning *planning);
};

static GBytes *run_job(void *context)
{
    const struct job *job = context;
    struct probe_plan *plan = plan_new();
    struct planning planning = {.request = job->request, .plan = plan};
    for (guint i = 0; i < job->request->patterns->len; i++)
        g_ptr_array_add(plan->failures, g_strdup(""));
    g_autoptr(GError) error = NULL;
    if (image_open(&planning.image, job->request->file, &error)) {
        symbol_list_read(&planning.symbols, &planning.image, job->request->path);
        job->fill(&planning);
        symbol_list_clear(&planning.symbols);
    }
    image_close(&planning.image);
    g_autoptr(GVariant) result = g_variant_ref_sink(
        g_variant_new("(^ay@aayu@ay@ay@aay@aay@ay)", error ? error->message : "", pack_texts(plan->names),
                      plan->function_count, pack_array(plan->probes), pack_array(plan->markers),
                      pack_texts(plan->notices), pack_texts(plan->failures), pack_array(plan->facts)));
    plan_free(plan);
    return g_variant_get_data_as_bytes(result);
}

/* The planner's arguments. */
enum {
    ARGUMENT_TASK,
    ARGUMENT_PATH,
    ARGUMENT_ALLOWS_RETURN_PROBES,
    ARGUMENT_TRUSTS_IMPORTS,
    ARGUMENT_DWARF,
    ARGUMENT_PATTERNS
};
/* Those of each pattern. */
enum {
    PATTERN_KIND,
    PATTERN_TEXT,
    PATTERN_BINARY,
    PATTERN_GLOB,
    PATTERN_WORDS
};

static GStrv spell_request(const char *task, const struct plan_request *request)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_autofree char *dwarf = g_strdup_printf("%d", (int)request->dwarf);
    g_strv_builder_add_many(words, PROGRAM_NAME, PLANNER_WORD, task, request->path,
                            request->allows_return_probes ? "yes" : "", request->trusts_imports ? "yes" : "",
                            dwarf, NULL);
    for (guint i = 0; i < request->patterns->len; i++) {
        const struct probe_pattern *pattern = request->patterns->pdata[i];
        g_autofree char *kind = g_strdup_printf("%d", (int)pattern->kind);
        g_strv_builder_add_many(words, kind, pattern->text, pattern->binary ? pattern->binary : "",
                                pattern->glob, NULL);
    }
    return g_strv_builder_end(words);
}

static struct probe_plan *run_isolated(const char *task, const struct plan_request *request, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_auto(GStrv) arguments = spell_request(task, request);
    g_autoptr(GBytes) bytes = isolation_spawn(arguments, request->file, &limits, &failure);
    if (!bytes) {
        fail(error, "its symbols cannot be read, as %s.\nCheck the file with readelf.", failure->message);
        return NULL;
    }
    g_autoptr(GVariant) result =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(RESULT_TYPE), bytes, FALSE));
    const char *fault = NULL;
    g_variant_get_child(result, 0, "^&ay", &fault);
    if (fault[0]) {
        fail(error, "%s", fault);
        return NULL;
    }
    struct probe_plan *plan = plan_new();
    unpack_texts(result, 1, plan->names);
    g_variant_get_child(result, 2, "u", &plan->function_count);
    unpack_array(result, 3, plan->probes);
    unpack_array(result, 4, plan->markers);
    unpack_texts(result, 5, plan->notices);
    unpack_texts(result, 6, plan->failures);
    unpack_array(result, 7, plan->facts);
    return plan;
}

static void fill_plan(struct planning *planning)
{
    plan_functions(planning);
    planning->plan->function_count = planning->plan->names->len;
    plan_markers(planning);
}

struct probe_plan *plan_make(const struct plan_request *request, GError **error)
{
    return run_isolated("plan", request, error);
}

static void fill_list(struct planning *planning)
{
    const GPtrArray *patterns = planning->request->patterns;
    for (guint i = 0; i < patterns->len; i++) {
        const struct probe_pattern *pattern = patterns->pdata[i];
        (pattern->kind == PATTERN_MARKER ? list_markers : list_functions)(planning, pattern,
                                                                          planning->plan->names);
    }
}

char *plan_list(const struct plan_request *request, GError **error)
{
    struct probe_plan *plan = run_isolated("list", request, error);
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

int planner_run(int argc, char **argv)
{
    if (argc < ARGUMENT_PATTERNS)
        return EXIT_USAGE;
    GPtrArray *patterns = g_ptr_array_new();
    for (char **words = argv + ARGUMENT_PATTERNS; words + PATTERN_WORDS <= argv + argc;
         words += PATTERN_WORDS) {
        struct probe_pattern pattern = {.kind = (enum pattern_kind)strtol(words[PATTERN_KIND], NULL, 10),
                                        .text = words[PATTERN_TEXT],
                                        .binary = words[PATTERN_BINARY],
                                        .glob = words[PATTERN_GLOB]};
        g_ptr_array_add(patterns, g_memdup2(&pattern, sizeof pattern));
    }
    struct plan_request request = {.file = STDIN_FILENO,
                                   .path = argv[ARGUMENT_PATH],
                                   .patterns = patterns,
                                   .allows_return_probes = argv[ARGUMENT_ALLOWS_RETURN_PROBES][0],
                                   .trusts_imports = argv[ARGUMENT_TRUSTS_IMPORTS][0],
                                   .dwarf = (enum dwarf_mode)strtol(argv[ARGUMENT_DWARF], NULL, 10)};
    struct job job = {&request, strcmp(argv[ARGUMENT_TASK], "list") == 0 ? fill_list : fill_plan};
    isolation_serve(run_job, &job, &limits, STDOUT_FILENO);
}
