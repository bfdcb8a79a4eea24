#include "record/probes/kernel_functions.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/message.h"
#include "perf/tracefs.h"
#include "symbols/elf/demangle.h"

static void clear_function(void *pointer)
{
    struct kernel_function *function = pointer;
    g_free(function->symbol);
    g_free(function->title);
    g_free(function->module);
}

/* The kernel refuses probes on the others, since tracing itself runs through them. NULL when it has no list.
 */
static GHashTable *read_traceable(void)
{
    AUTO_CLOSE int tracefs = tracefs_open(NULL);
    FILE *list = fdopen(openat(tracefs, "available_filter_functions", O_RDONLY | O_CLOEXEC), "r");
    if (!list)
        return NULL;
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, list) > 0;)
        g_hash_table_add(names, g_strndup(line, strcspn(line, " \n")));
    free(line);
    fclose(list);
    return names;
}

/* "ADDRESS TYPE NAME", then perhaps a tab and "[MODULE]". Aliases count, unlike for naming frames. */
static void add_line(GArray *functions, char *line, GHashTable *traceable)
{
    char *at = NULL;
    uint64_t address = strtoull(line, &at, 16);
    if (at[0] != ' ' || !at[1] || !strchr("tTwW", at[1]) || at[2] != ' ')
        return;
    char *name = at + 3;
    const char *bracket = strchr(name, '[');
    name[strcspn(name, " \t\n")] = '\0';
    if (g_str_has_prefix(name, "__pfx_") || g_str_has_prefix(name, "__cfi_") || strstr(name, ".cold") ||
        (traceable && !g_hash_table_contains(traceable, name)))
        return;
    struct kernel_function function = {
        address, g_strdup(name), demangle_base_name(name, NULL),
        bracket ? g_strndup(bracket + 1, strcspn(bracket + 1, "]")) : g_strdup("kernel"), at[1] == 'T'};
    g_array_append_val(functions, function);
}

GArray *kernel_functions_read(void)
{
    GArray *functions = g_array_new(FALSE, FALSE, sizeof(struct kernel_function));
    g_array_set_clear_func(functions, clear_function);
    g_autoptr(GHashTable) traceable = read_traceable();
    FILE *symbols = fopen("/proc/kallsyms", "re");
    if (!symbols)
        return functions;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, symbols) > 0;)
        add_line(functions, line, traceable);
    free(line);
    fclose(symbols);
    return functions;
}

static bool is_in_module(const struct kernel_function *function, const char *typed)
{
    g_autofree char *module =
        g_strdelimit(g_strdup(g_str_equal(typed, "vmlinux") ? "kernel" : typed), "-", '_');
    return fnmatch(module, function->module, 0) == 0;
}

bool kernel_function_matches(const struct kernel_function *function, const struct probe_pattern *pattern)
{
    return (pattern_matches(pattern, function->title) ||
            (strchr(function->symbol, '.') && pattern_matches(pattern, function->symbol))) &&
           (!pattern->binary || is_in_module(function, pattern->binary));
}

static bool explain_no_match(const GArray *functions, const struct probe_pattern *pattern, GError **error)
{
    g_autoptr(GPtrArray) titles = g_ptr_array_new();
    for (guint i = 0; i < functions->len; i++) {
        const struct kernel_function *function = &g_array_index(functions, struct kernel_function, i);
        if (!pattern->binary || is_in_module(function, pattern->binary))
            g_ptr_array_add(titles, function->title);
    }
    if (!titles->len && pattern->binary)
        return fail(error,
                    "--kprobe %s: no module '%s' is loaded.\nLoad it first; for a program, use --uprobe.",
                    pattern->text, pattern->binary);
    g_autofree char *suggestion = pattern_suggest(pattern, titles);
    return fail(
        error, "--kprobe %s: no kernel function that can be probed matches.\n%sSee --list-probes 'kprobe:*'.",
        pattern->text, suggestion);
}

/* The compiler may split a function into a head and a part that the head calls. */
static void drop_parts(GPtrArray *selected)
{
    g_autoptr(GHashTable) heads = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < selected->len; i++) {
        const struct kernel_function *function = selected->pdata[i];
        if (!strstr(function->symbol, ".part."))
            g_hash_table_add(heads, function->title);
    }
    for (guint i = selected->len; i-- > 0;) {
        const struct kernel_function *function = selected->pdata[i];
        if (strstr(function->symbol, ".part.") && g_hash_table_contains(heads, function->title))
            g_ptr_array_remove_index(selected, i);
    }
}

static bool add_matches(GPtrArray *selected, GHashTable *taken, const GArray *functions,
                        const struct probe_pattern *pattern, GError **error)
{
    bool found = false;
    for (guint i = 0; i < functions->len; i++) {
        struct kernel_function *function = &g_array_index(functions, struct kernel_function, i);
        if (!kernel_function_matches(function, pattern))
            continue;
        if (!function->address)
            return fail(error,
                        "--kprobe %s: /proc/kallsyms hides addresses.\nAdd CAP_SYSLOG, and set the sysctl "
                        "kernel.kptr_restrict below 2.",
                        pattern->text);
        found = true;
        if (g_hash_table_add(taken, GSIZE_TO_POINTER(function->address)))
            g_ptr_array_add(selected, function);
    }
    if (selected->len > PROBED_FUNCTIONS_MAX)
        return fail(error,
                    "--kprobe %s: %u kernel functions match, and the limit is %d.\nNarrow the glob; "
                    "--list-probes 'kprobe:%s' shows them.",
                    pattern->text, selected->len, PROBED_FUNCTIONS_MAX, pattern->text);
    return found || explain_no_match(functions, pattern, error);
}

GPtrArray *kernel_functions_select(const GArray *functions, const GPtrArray *patterns, GError **error)
{
    g_autoptr(GPtrArray) selected = g_ptr_array_new();
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < patterns->len; i++)
        if (!add_matches(selected, taken, functions, patterns->pdata[i], error))
            return NULL;
    drop_parts(selected);
    return g_steal_pointer(&selected);
}
