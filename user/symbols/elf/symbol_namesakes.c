#include "symbols/elf/symbol_namesakes.h"

#include <stdlib.h>
#include <string.h>

#include "symbols/elf/demangle.h"
#include "symbols/elf/qualifiers.h"

enum {
    MOST_NAMESAKES = 1024, /* of one name; beyond that they are only numbered, which takes no comparing */
    NAME_CHUNK_SIZE = 64 * 1024,
};

/* A function, or a piece or a clone of one. */
struct function_part {
    struct symbol *symbol;
    struct symbol_unit unit;
    uint64_t serial; /* which the compiler gave it to keep it from its namesakes, plus one; or 0 */
    bool is_whole;   /* certainly not a piece or a clone of a function elsewhere */
};

static bool has_internal_linkage(const char *name)
{
    return g_str_has_prefix(name, "_ZL") || (g_str_has_prefix(name, "_Z") && strstr(name, "_GLOBAL__N_"));
}

/* A number right after the name marks a nested function, and these words a static one that LTO renamed. */
static uint64_t serial_of(const char *suffixes)
{
    static const char *const marks[] = {".lto_priv.", ".__uniq.", ".llvm."};
    uint64_t serial = suffixes[0] && g_ascii_isdigit(suffixes[1]) ? 1 + strtoull(suffixes + 1, NULL, 10) : 0;
    for (size_t i = 0; !serial && i < G_N_ELEMENTS(marks); i++) {
        const char *mark = strstr(suffixes, marks[i]);
        for (const char *digit = mark ? mark + strlen(marks[i]) : ""; g_ascii_isdigit(*digit); digit++)
            serial = serial * 10 + (uint64_t)(*digit - '0');
        serial += mark != NULL;
    }
    return serial;
}

static struct function_part part_of(struct symbol *symbol, struct symbol_unit unit)
{
    const char *name = symbol->name;
    g_autofree char *base = demangle_base_name(name, NULL);
    struct function_part part = {symbol, unit, serial_of(name + strcspn(name, ".")), false};
    part.is_whole = part.serial || strcmp(base, name) == 0 || has_internal_linkage(name);
    /* The serial alone tells it apart. The function may have been made global, and its pieces not. */
    if (!unit.file || (part.serial && !g_ascii_isdigit(name[strcspn(name, ".") + 1])))
        part.unit = (struct symbol_unit){0, ""};
    return part;
}

static int compare_parts(const void *one, const void *other)
{
    const struct function_part *a = one;
    const struct function_part *b = other;
    if (a->unit.number != b->unit.number)
        return a->unit.number < b->unit.number ? -1 : 1;
    return a->serial != b->serial ? (a->serial < b->serial ? -1 : 1) : b->is_whole - a->is_whole;
}

static bool is_same_function(const struct function_part *a, const struct function_part *b)
{
    return a->unit.number == b->unit.number && a->serial == b->serial;
}

static bool is_global(const struct function_part *part)
{
    return !part->unit.number && !part->serial;
}

/* Clones and pieces are local even where their function is not, and an inline function has some in many
 * units. */
static void join_clones_to_global(GArray *parts)
{
    struct function_part *all = (struct function_part *)parts->data;
    /* Without a global function, one that LTO renamed is the owner if there is no other. */
    const struct function_part *renamed = !all[0].unit.number && !is_global(&all[0]) ? &all[0] : NULL;
    for (guint i = 1; renamed && i < parts->len; i++)
        if (all[i].is_whole && !is_same_function(renamed, &all[i]))
            renamed = NULL;
    if (!is_global(&all[0]) && !renamed && !g_str_has_prefix(all[0].symbol->name, "_Z"))
        return;
    uint64_t serial = renamed ? renamed->serial : 0;
    struct function_part first = all[0];
    for (guint i = 0; i < parts->len; i++) {
        if (!is_same_function(&first, &all[i]))
            first = all[i];
        if (!first.is_whole)
            all[i] = (struct function_part){all[i].symbol, {0, ""}, serial, false};
    }
    g_array_sort(parts, compare_parts);
}

static void qualify_parts(GArray *parts, GStringChunk *strings)
{
    g_array_sort(parts, compare_parts);
    join_clones_to_global(parts);
    struct function_part *all = (struct function_part *)parts->data;
    if (is_same_function(&all[0], &all[parts->len - 1]))
        return;
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(struct namesake));
    for (guint i = 0; i < parts->len; i++)
        if (!is_global(&all[i]) && (i == 0 || !is_same_function(&all[i - 1], &all[i])))
            g_array_append_val(functions, ((struct namesake){"", all[i].unit.file, i}));
    const struct namesake *locals = (struct namesake *)functions->data;
    for (guint i = 0; i < functions->len; i++) {
        g_autofree char *text = functions->len <= MOST_NAMESAKES ? qualifier_choose(locals, functions->len, i)
                                                                 : g_strdup_printf("#%u", i + 1);
        const char *kept = g_string_chunk_insert_const(strings, text);
        for (size_t k = locals[i].order; k < parts->len && is_same_function(&all[locals[i].order], &all[k]);
             k++)
            all[k].symbol->module = kept;
    }
}

/* What the symbols that are shown under one name have in common. */
static const char *key_of(const char *name, GStringChunk *keys)
{
    bool is_static = g_str_has_prefix(name, "_ZL");
    if (!is_static && !strchr(name, '.'))
        return name;
    g_autofree char *base = demangle_base_name(name, NULL);
    g_autofree char *as_global = is_static ? g_strconcat("_Z", base + strlen("_ZL"), NULL) : NULL;
    return g_string_chunk_insert(keys, is_static ? as_global : base);
}

void symbol_namesakes_qualify(struct symbol *symbols, const struct symbol_unit *units, size_t count,
                              GStringChunk *strings)
{
    g_autoptr(GStringChunk) keys = g_string_chunk_new(NAME_CHUNK_SIZE);
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal); /* its index, plus one */
    g_autoptr(GHashTable) groups = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    for (size_t i = 0; i < count; i++) {
        /* Go's names hold their package, and their numbers are part of them. */
        if (strcmp(symbols[i].name, "runtime.main") == 0)
            return;
        const char *key = key_of(symbols[i].name, keys);
        void *first = g_hash_table_lookup(firsts, key);
        if (!first) {
            g_hash_table_insert(firsts, (char *)key, GSIZE_TO_POINTER(i + 1));
            continue;
        }
        GArray *parts = g_hash_table_lookup(groups, first);
        if (!parts) {
            size_t index = GPOINTER_TO_SIZE(first) - 1;
            struct function_part part = part_of(&symbols[index], units[index]);
            parts = g_array_append_val(g_array_new(FALSE, FALSE, sizeof part), part);
            g_hash_table_insert(groups, first, parts);
        }
        struct function_part part = part_of(&symbols[i], units[i]);
        g_array_append_val(parts, part);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, groups);
    for (void *parts; g_hash_table_iter_next(&iterator, NULL, &parts);)
        qualify_parts(parts, strings);
}
