#include "record/probes/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "record/probes/family.h"

static bool is_function(const struct code *code, const struct symbol_list *symbols,
                        const struct code_symbol *symbol)
{
    return !symbol_is_cold_part(symbols, symbol) &&
           (!symbol->is_label || code_has_unwind_entry(code, symbol->address));
}

static bool matches_version(const struct probe_pattern *pattern, const struct code_symbol *symbol)
{
    if (!symbol->version || !strchr(pattern->glob, '@'))
        return false;
    g_autofree char *once = g_strconcat(symbol->name, "@", symbol->version, NULL);
    g_autofree char *twice = g_strconcat(symbol->name, "@@", symbol->version, NULL);
    return pattern_matches(pattern, once) || pattern_matches(pattern, twice);
}

/* Fortran is written in either case, and its compilers add an underscore. */
static bool matches_fortran(const struct probe_pattern *pattern, const struct code_symbol *symbol,
                            const char *title)
{
    bool is_external = g_str_has_suffix(title, "_");
    if (!is_external && !strstr(symbol->name, "_MOD_"))
        return false;
    g_autofree char *bare = g_strndup(title, strlen(title) - is_external);
    return fnmatch(pattern->glob, title, FNM_CASEFOLD) == 0 ||
           fnmatch(pattern->glob, bare, FNM_CASEFOLD) == 0;
}

static bool matches(const struct probe_pattern *pattern, const struct symbol_list *symbols,
                    const struct code_symbol *symbol)
{
    if (pattern_family(pattern))
        return pattern_family(pattern)->selects(symbol->name);
    if (pattern_matches(pattern, symbol->name) || matches_version(pattern, symbol))
        return true;
    g_autofree char *title = symbol_title(symbols, symbol);
    g_autofree char *short_title = title_without_parameters(title);
    if (pattern_matches(pattern, title) || pattern_matches(pattern, short_title))
        return true;
    g_autofree char *written = title_as_written(short_title);
    return strcmp(written, short_title) != 0 && pattern_matches(pattern, written);
}

static GPtrArray *find_matches(const struct code *code, const struct symbol_list *symbols,
                               const struct probe_pattern *pattern)
{
    GPtrArray *found = g_ptr_array_new();
    for (guint i = 0; i < symbols->symbols->len; i++) {
        struct code_symbol *symbol = &g_array_index(symbols->symbols, struct code_symbol, i);
        if (is_function(code, symbols, symbol) && (!pattern || matches(pattern, symbols, symbol)))
            g_ptr_array_add(found, symbol);
    }
    bool tries_fortran = pattern && !pattern_family(pattern) && !found->len;
    for (guint i = 0; tries_fortran && i < symbols->symbols->len; i++) {
        struct code_symbol *symbol = &g_array_index(symbols->symbols, struct code_symbol, i);
        g_autofree char *title = symbol_title(symbols, symbol);
        if (is_function(code, symbols, symbol) && matches_fortran(pattern, symbol, title))
            g_ptr_array_add(found, symbol);
    }
    return found;
}

/* In the order in which samples choose among aliases. */
static bool is_better_name(const struct code_symbol *one, const struct code_symbol *other)
{
    if (one->is_local != other->is_local)
        return other->is_local;
    if (strspn(one->name, "_") != strspn(other->name, "_"))
        return strspn(one->name, "_") < strspn(other->name, "_");
    if (one->is_old_version != other->is_old_version)
        return other->is_old_version;
    if (strlen(one->name) != strlen(other->name))
        return strlen(one->name) < strlen(other->name);
    return strcmp(one->name, other->name) < 0;
}

static void add_body(GHashTable *bodies, uint64_t address, const struct code_symbol *symbol)
{
    const struct body *known = g_hash_table_lookup(bodies, GSIZE_TO_POINTER(address));
    if (!known || is_better_name(symbol, known->symbol))
        g_hash_table_insert(bodies, GSIZE_TO_POINTER(address),
                            g_memdup2(&(struct body){address, symbol}, sizeof(struct body)));
}

guint selection_add(GHashTable *bodies, struct code *code, const struct symbol_list *symbols,
                    const struct probe_pattern *pattern)
{
    g_autoptr(GPtrArray) found = find_matches(code, symbols, pattern);
    g_autoptr(GHashTable) addresses = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < found->len; i++) {
        const struct code_symbol *symbol = found->pdata[i];
        g_autoptr(GArray) starts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        if (symbol->is_indirect)
            code_list_implementations(code, symbol->address, starts);
        /* A resolver that names none stands for itself, and is reported. */
        if (!starts->len)
            g_array_append_vals(starts, &symbol->address, 1);
        for (guint j = 0; j < starts->len; j++)
            add_body(bodies, g_array_index(starts, uint64_t, j), symbol);
        g_hash_table_add(addresses, GSIZE_TO_POINTER(symbol->address));
    }
    return g_hash_table_size(addresses);
}

GPtrArray *selection_titles(const struct code *code, const struct symbol_list *symbols,
                            const struct probe_pattern *pattern)
{
    g_autoptr(GPtrArray) found = find_matches(code, symbols, pattern);
    GPtrArray *titles = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < found->len; i++)
        g_ptr_array_add(titles, symbol_title(symbols, found->pdata[i]));
    return titles;
}
