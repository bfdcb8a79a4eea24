#include "symbols/elf/function_list.h"

#include <string.h>

#include "symbols/elf/frame_ranges.h"

enum {
    MOST_CANDIDATES = 4 * 1024 * 1024,
    MOST_NAME_BYTES = 256 * 1024 * 1024,
    NAME_CHUNK_SIZE = 64 * 1024,
};

struct function_list {
    GArray *candidates;
    GStringChunk *names;
    GHashTable *better_names; /* an alias -> the name that was preferred to it */
    size_t name_bytes;
    bool is_merged;  /* sorted, with one candidate per address */
    bool has_locals; /* static functions were not stripped */
};

struct function_list *function_list_new(void)
{
    struct function_list *list = g_new0(struct function_list, 1);
    list->candidates = g_array_new(FALSE, FALSE, sizeof(struct function_candidate));
    list->names = g_string_chunk_new(NAME_CHUNK_SIZE);
    list->better_names = g_hash_table_new(g_str_hash, g_str_equal);
    return list;
}

void function_list_free(struct function_list *list)
{
    g_array_unref(list->candidates);
    g_hash_table_unref(list->better_names);
    g_string_chunk_free(list->names);
    g_free(list);
}

bool function_list_add(struct function_list *list, const struct function_candidate *candidate,
                       size_t name_length)
{
    if (list->candidates->len >= MOST_CANDIDATES || list->name_bytes >= MOST_NAME_BYTES)
        return false;
    struct function_candidate copy = *candidate;
    copy.size = MIN(copy.size, UINT64_MAX - copy.start);
    copy.name = g_string_chunk_insert_len(list->names, candidate->name, (gssize)name_length);
    g_array_append_val(list->candidates, copy);
    list->name_bytes += name_length;
    list->has_locals |= copy.binding == BINDING_LOCAL;
    list->is_merged = false;
    return true;
}

const char *function_list_keep(struct function_list *list, const char *text, size_t length)
{
    if (list->name_bytes >= MOST_NAME_BYTES)
        return "";
    list->name_bytes += length + 1;
    return g_string_chunk_insert_len(list->names, text, (gssize)length);
}

/* Lower is more public. The vDSO's own names keep its functions apart from their callers in libc. */
static size_t obscurity(const char *name)
{
    if (g_str_has_prefix(name, "__vdso_"))
        return 0;
    /* MPI_Send is a weak alias of this. */
    if (g_str_has_prefix(name, "PMPI_"))
        return 2;
    return g_str_has_prefix(name, "_Z") ? 1 : 1 + strspn(name, "_");
}

static bool is_local(const struct function_candidate *candidate)
{
    return candidate->binding >= BINDING_INDIRECT_LOCAL;
}

static bool is_better_alias(const struct function_candidate *a, const struct function_candidate *b)
{
    if (a->is_label != b->is_label)
        return b->is_label;
    if (is_local(a) != is_local(b))
        return is_local(b);
    if (obscurity(a->name) != obscurity(b->name))
        return obscurity(a->name) < obscurity(b->name);
    if (a->binding != b->binding)
        return a->binding < b->binding;
    if (strlen(a->name) != strlen(b->name))
        return strlen(a->name) < strlen(b->name);
    return strcmp(a->name, b->name) < 0;
}

static int compare_starts(const void *left, const void *right)
{
    const struct function_candidate *a = left;
    const struct function_candidate *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static struct function_candidate choose_alias(struct function_list *list,
                                              const struct function_candidate *aliases, size_t count)
{
    struct function_candidate best = aliases[0];
    for (size_t i = 1; i < count; i++)
        if (is_better_alias(&aliases[i], &best))
            best = aliases[i];
    for (size_t i = 0; count > 1 && i < count; i++) {
        best.size = MAX(best.size, aliases[i].size);
        if (strcmp(aliases[i].name, best.name) != 0)
            g_hash_table_insert(list->better_names, (char *)aliases[i].name, (char *)best.name);
    }
    return best;
}

static void merge_aliases(struct function_list *list)
{
    if (list->is_merged)
        return;
    g_array_sort(list->candidates, compare_starts);
    struct function_candidate *all = (struct function_candidate *)list->candidates->data;
    guint kept = 0;
    for (guint first = 0, end = 0; first < list->candidates->len; first = end) {
        while (end < list->candidates->len && all[end].start == all[first].start)
            end++;
        all[kept++] = choose_alias(list, &all[first], end - first);
    }
    g_array_set_size(list->candidates, kept);
    list->is_merged = true;
}

const char *function_list_name_at(struct function_list *list, uint64_t address)
{
    merge_aliases(list);
    struct function_candidate key = {.start = address};
    guint index = 0;
    if (!g_array_binary_search(list->candidates, &key, compare_starts, &index))
        return NULL;
    return g_array_index(list->candidates, struct function_candidate, index).name;
}

static bool is_local_label(const struct function_candidate *candidate)
{
    return candidate->is_label && candidate->size == 0 && candidate->binding == BINDING_LOCAL;
}

/* Where a symbol without a size ends, given the start of the next function. */
static uint64_t inferred_end(const struct function_list *list, const struct function_candidate *candidate,
                             uint64_t next_start, const GArray *frame_ranges)
{
    uint64_t end = MIN(candidate->section_end, next_start);
    const struct frame_range *range = frame_ranges_from(frame_ranges, candidate->start);
    if (range && range->start <= candidate->start)
        return MIN(end, range->end);
    /* What follows may be a static function that has neither a symbol nor unwind data. */
    if (!list->has_locals)
        return candidate->start + 1;
    return range ? MIN(end, range->start) : end;
}

/* The compiler names a piece after the definition, so _IO_putc.cold has to become putc.cold. */
static const char *public_name(struct function_list *list, const char *name)
{
    const char *suffix = strchr(name, '.');
    g_autofree char *stem = suffix ? g_strndup(name, (size_t)(suffix - name)) : NULL;
    const char *better = stem ? g_hash_table_lookup(list->better_names, stem) : NULL;
    g_autofree char *renamed = better ? g_strconcat(better, suffix, NULL) : NULL;
    return renamed && list->name_bytes < MOST_NAME_BYTES
               ? function_list_keep(list, renamed, strnlen(renamed, SYMBOL_NAME_MAX))
               : name;
}

/* An array of struct symbol, sorted and disjoint. Appends the unit of each to `units`. */
static GArray *settle_extents(struct function_list *list, const GArray *frame_ranges, GArray *units)
{
    const struct function_candidate *all = (struct function_candidate *)list->candidates->data;
    guint count = list->candidates->len;
    GArray *functions = g_array_sized_new(FALSE, FALSE, sizeof(struct symbol), count);
    uint64_t covered_to = 0;
    guint next = 0;
    for (guint i = 0; i < count; i++) {
        if (all[i].start < covered_to) {
            if (all[i].size == 0 || all[i].start + all[i].size < covered_to)
                continue;
            /* A second entry point takes over the rest of the code. */
            struct symbol *previous = &g_array_index(functions, struct symbol, functions->len - 1);
            previous->size = all[i].start - previous->start;
        }
        while (next < count && (next <= i || is_local_label(&all[next])))
            next++;
        uint64_t next_start = next < count ? all[next].start : UINT64_MAX;
        covered_to =
            all[i].size ? all[i].start + all[i].size : inferred_end(list, &all[i], next_start, frame_ranges);
        struct symbol function = {all[i].start, covered_to - all[i].start, public_name(list, all[i].name),
                                  ""};
        g_array_append_val(units, all[i].unit);
        g_array_append_val(functions, function);
    }
    return functions;
}

static void emit_nameless(const GArray *frame_ranges, uint64_t from, uint64_t to, symbol_sink sink,
                          void *context)
{
    const struct frame_range *range = from < to ? frame_ranges_from(frame_ranges, from) : NULL;
    if (!range)
        return;
    const struct frame_range *last = &g_array_index(frame_ranges, struct frame_range, frame_ranges->len - 1);
    for (; range <= last && range->start < to; range++) {
        uint64_t start = MAX(range->start, from);
        sink(context, &(struct symbol){start, MIN(range->end, to) - start, "", ""});
    }
}

void function_list_emit(struct function_list *list, const GArray *frame_ranges, symbol_sink sink,
                        void *context)
{
    merge_aliases(list);
    g_autoptr(GArray) units = g_array_new(FALSE, FALSE, sizeof(struct symbol_unit));
    g_autoptr(GArray) functions = settle_extents(list, frame_ranges, units);
    if (list->has_locals)
        symbol_namesakes_qualify((struct symbol *)functions->data, (struct symbol_unit *)units->data,
                                 functions->len, list->names);
    uint64_t covered_to = 0;
    for (guint i = 0; i < functions->len; i++) {
        const struct symbol *function = &g_array_index(functions, struct symbol, i);
        emit_nameless(frame_ranges, covered_to, function->start, sink, context);
        sink(context, function);
        covered_to = function->start + function->size;
    }
    emit_nameless(frame_ranges, covered_to, UINT64_MAX, sink, context);
}
