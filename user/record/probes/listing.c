#include "record/probes/listing.h"

#include <string.h>

#include "base/io.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "record/probes/binary_access.h"
#include "record/probes/kernel_functions.h"
#include "record/probes/kernel_probes.h"
#include "record/probes/libraries.h"
#include "record/probes/plan.h"

static void list_kernel(const struct probe_pattern *pattern, GString *text)
{
    g_autoptr(GArray) functions = kernel_functions_read();
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < functions->len; i++) {
        const struct kernel_function *function = &g_array_index(functions, struct kernel_function, i);
        bool is_own = strcmp(function->module, "kernel") == 0;
        if (kernel_function_matches(function, pattern))
            g_ptr_array_add(lines, g_strdup_printf("kprobe %s%s%s\n", is_own ? "" : function->module,
                                                   is_own ? "" : ":", function->title));
    }
    g_ptr_array_sort(lines, compare_strings);
    for (guint i = 0; i < lines->len; i++)
        if (i == 0 || strcmp(lines->pdata[i], lines->pdata[i - 1]) != 0)
            g_string_append(text, lines->pdata[i]);
    if (lines->len && !links_have_kprobes() && !kernel_probes_have_fentry())
        message_warning("--kprobe cannot work here: this kernel has no kprobes, and refuses fentry, or we "
                        "lack the privileges to tell.");
}

static bool list_binaries(const GPtrArray *paths, const GPtrArray *patterns, GString *text, GError **error)
{
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        AUTO_CLOSE int file = binary_access_open(path);
        if (file < 0)
            return fail(error, "cannot read '%s'.\nCheck that it is a file, and its permissions.", path);
        g_autofree char *lines =
            plan_list(&(struct plan_request){.file = file, .path = path, .patterns = patterns}, error);
        if (!lines) {
            g_prefix_error(error, "cannot probe %s: ", path);
            return false;
        }
        g_string_append(text, lines);
    }
    return true;
}

/* All kinds where the text names none. */
static unsigned take_kinds(const char **text)
{
    for (enum pattern_kind kind = PATTERN_FUNCTION; kind <= PATTERN_KERNEL; kind++) {
        const char *rest = pattern_skip_kind(kind, *text);
        if (rest) {
            *text = rest;
            return 1U << kind;
        }
    }
    return ~0U;
}

/* What --uprobe or --usdt would say, with the nearest names. */
static char *explain_no_match(const char *path, const GPtrArray *patterns)
{
    AUTO_CLOSE int file = binary_access_open(path);
    struct probe_plan *plan =
        plan_try(&(struct plan_request){.file = file, .path = path, .patterns = patterns}, NULL);
    if (!plan)
        return NULL;
    guint index = pattern_has_provider(patterns->pdata[0]) ? patterns->len - 1 : 0;
    char *advice = g_strdup_printf("%s: %s", path, (const char *)plan->failures->pdata[index]);
    plan_free(plan);
    return advice;
}

static bool collect(const char *text, GString *lines, char **advice, GError **error)
{
    unsigned kinds = take_kinds(&text);
    g_autofree char *whole = strchr(text, ':') ? g_strdup(text) : g_strconcat(text, ":*", NULL);
    g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(pattern_free);
    for (enum pattern_kind kind = PATTERN_FUNCTION; kind <= PATTERN_MARKER; kind++) {
        struct probe_pattern *pattern = kinds & (1U << kind) ? pattern_parse(kind, whole, error) : NULL;
        if (*error)
            return false;
        if (pattern)
            g_ptr_array_add(patterns, pattern);
    }
    const struct probe_pattern *first = patterns->len ? patterns->pdata[0] : NULL;
    g_autoptr(GPtrArray) paths = first ? libraries_find(first, NULL) : g_ptr_array_new();
    if (!list_binaries(paths, patterns, lines, error))
        return false;
    if (first && !paths->len && (strchr(first->binary, '/') || !(kinds & (1U << PATTERN_KERNEL))))
        return fail(error, "cannot find '%s'.\nGive the path of a program or library.", first->binary);
    if (!lines->len && first && strchr(text, ':'))
        *advice = paths->len
                      ? explain_no_match(paths->pdata[0], patterns)
                      : g_strdup_printf("If '%s' is a program or library, give its path.", first->binary);
    if (lines->len || !(kinds & (1U << PATTERN_KERNEL)))
        return true;
    struct probe_pattern *pattern = pattern_parse(PATTERN_KERNEL, text, error);
    if (pattern)
        list_kernel(pattern, lines);
    g_clear_pointer(&pattern, pattern_free);
    return !*error;
}

bool probes_list(const char *text, FILE *stream, GError **error)
{
    g_autofree char *stripped = g_strstrip(g_strdup(text));
    g_autoptr(GString) lines = g_string_new(NULL);
    g_autofree char *advice = NULL;
    if (!collect(stripped, lines, &advice, error))
        return false;
    fputs(lines->str, stream);
    return lines->len ||
           fail(error, "nothing that can be probed matches '%s'.\n%s", stripped,
                advice ? advice
                       : "Give a kernel function's glob, a binary, or BINARY:GLOB; '*' stands for any text.");
}
