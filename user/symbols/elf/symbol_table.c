#include <glib.h>
#include <string.h>

#include "symbols/elf/symbols.h"

enum {
    NAME_CHUNK_SIZE = 64 * 1024,
};

/* What the symbols up to one index cover. With it, a look-up is one search however much they overlap. */
struct symbol_coverage {
    uint64_t end;       /* the farthest end */
    uint64_t rival_end; /* the farthest end of any function but `farthest` */
    guint farthest;
};

struct symbol_table {
    GArray *symbols;
    bool is_sorted;
    GStringChunk *strings;
    GHashTable *modules;              /* name -> its lowest start */
    struct symbol_coverage *coverage; /* one per symbol; NULL until the first look-up */
    GHashTable *names;                /* NULL until it is asked for */
};

struct symbol_table *symbol_table_new(void)
{
    struct symbol_table *table = g_new0(struct symbol_table, 1);
    table->symbols = g_array_new(FALSE, FALSE, sizeof(struct symbol));
    table->strings = g_string_chunk_new(NAME_CHUNK_SIZE);
    table->modules = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    return table;
}

static void drop_indexes(struct symbol_table *table)
{
    g_clear_pointer(&table->coverage, g_free);
    g_clear_pointer(&table->names, g_hash_table_unref);
}

void symbol_table_free(struct symbol_table *table)
{
    if (!table)
        return;
    drop_indexes(table);
    g_hash_table_unref(table->modules);
    g_string_chunk_free(table->strings);
    g_array_unref(table->symbols);
    g_free(table);
}

void symbol_table_add(struct symbol_table *table, const struct symbol *symbol)
{
    drop_indexes(table);
    char *module = g_string_chunk_insert_const(table->strings, symbol->module);
    uint64_t *lowest = g_hash_table_lookup(table->modules, module);
    if (lowest)
        *lowest = MIN(*lowest, symbol->start);
    else
        g_hash_table_insert(table->modules, module, g_memdup2(&symbol->start, sizeof symbol->start));

    struct symbol copy = {
        .start = symbol->start,
        .size = MIN(symbol->size, UINT64_MAX - symbol->start),
        .name = g_string_chunk_insert(table->strings, symbol->name),
        .module = module,
    };
    guint count = table->symbols->len;
    table->is_sorted =
        count == 0 ||
        (table->is_sorted && g_array_index(table->symbols, struct symbol, count - 1).start < copy.start);
    g_array_append_val(table->symbols, copy);
}

static bool is_same_function(const struct symbol *a, const struct symbol *b)
{
    return a->module == b->module && strcmp(a->name, b->name) == 0;
}

/* Repeats of a function end up together, the largest first. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left;
    const struct symbol *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->size < b->size) - (a->size > b->size);
}

static void drop_repeats(GArray *array)
{
    struct symbol *symbols = (struct symbol *)array->data;
    guint kept = 0;
    for (guint i = 0; i < array->len; i++)
        if (!kept || symbols[kept - 1].start != symbols[i].start ||
            !is_same_function(&symbols[kept - 1], &symbols[i]))
            symbols[kept++] = symbols[i];
    g_array_set_size(array, kept);
}

static void build_coverage(struct symbol_table *table)
{
    if (!table->is_sorted)
        g_array_sort(table->symbols, compare_symbols);
    table->is_sorted = true;
    drop_repeats(table->symbols);
    const struct symbol *symbols = (struct symbol *)table->symbols->data;
    guint count = table->symbols->len;
    table->coverage = g_new(struct symbol_coverage, count);

    struct symbol_coverage so_far = {0};
    guint next = 0;
    for (guint i = 0; i < count; i++) {
        while (next < count && symbols[next].start <= symbols[i].start)
            next++;
        uint64_t room = (next < count ? symbols[next].start : UINT64_MAX) - symbols[i].start;
        uint64_t end = symbols[i].start + (symbols[i].size ? symbols[i].size : MIN(room, UNSIZED_REACH));
        uint64_t nearer_end = MIN(end, so_far.end);
        if (nearer_end > symbols[i].start && !is_same_function(&symbols[so_far.farthest], &symbols[i]))
            so_far.rival_end = MAX(so_far.rival_end, nearer_end);
        if (end > so_far.end) {
            so_far.end = end;
            so_far.farthest = i;
        }
        table->coverage[i] = so_far;
    }
}

const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t address)
{
    if (!table->coverage)
        build_coverage(table);
    const struct symbol *symbols = (struct symbol *)table->symbols->data;
    guint low = 0;
    guint high = table->symbols->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (symbols[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return NULL;
    const struct symbol_coverage *coverage = &table->coverage[low - 1];
    return address < coverage->end && address >= coverage->rival_end ? &symbols[coverage->farthest] : NULL;
}

bool symbol_table_has_name(struct symbol_table *table, const char *name)
{
    if (!table->names) {
        table->names = g_hash_table_new(g_str_hash, g_str_equal);
        for (guint i = 0; i < table->symbols->len; i++)
            g_hash_table_add(table->names, (char *)g_array_index(table->symbols, struct symbol, i).name);
    }
    return g_hash_table_contains(table->names, name);
}

uint64_t symbol_table_module_start(struct symbol_table *table, const char *module)
{
    const uint64_t *lowest = g_hash_table_lookup(table->modules, module);
    return lowest ? *lowest : 0;
}
