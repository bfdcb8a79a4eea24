#include "convert/ancestry.h"

#include "base/table_memory.h"

enum {
    RUN_LENGTH = 32
};

/* A parent stands before its children in the catalog. */
static void list_depth_first(struct ancestry *ancestry, const struct catalog *catalog)
{
    uint32_t count = catalog->contexts->len;
    /* First the number of descendants, then the position of the next child. */
    uint32_t *below = g_new0(uint32_t, count + 1);
    for (uint32_t i = count; i-- > 0;)
        if (catalog_context_at(catalog, i)->parent != NO_REFERENCE)
            below[catalog_context_at(catalog, i)->parent] += below[i] + 1;
    uint32_t next_root = 1;
    for (uint32_t i = 0; i < count; i++) {
        const struct catalog_context *context = catalog_context_at(catalog, i);
        uint32_t *next = context->parent == NO_REFERENCE ? &next_root : &below[context->parent];
        uint32_t position = *next;
        *next += below[i] + 1;
        below[i] = position + 1;
        ancestry->places[i] = (struct ancestry_place){.position = position, .depth = context->depth};
        ancestry->depths[position] = context->depth;
    }
    g_free(below);
}

static uint32_t least_depth(const struct ancestry *ancestry, size_t from, size_t to)
{
    uint32_t least = UINT32_MAX;
    for (size_t position = from; position < to; position++)
        least = MIN(least, ancestry->depths[position]);
    return least;
}

static void summarize_runs(struct ancestry *ancestry)
{
    size_t runs = ancestry->run_count;
    uint32_t *level = ancestry->least = g_new(uint32_t, runs * g_bit_storage(runs));
    for (size_t run = 0; run < runs; run++)
        level[run] = least_depth(ancestry, run * RUN_LENGTH, (run + 1) * RUN_LENGTH);
    for (size_t half = 1; 2 * half <= runs; half *= 2, level += runs)
        for (size_t run = 0; run + 2 * half <= runs; run++)
            level[runs + run] = MIN(level[run], level[run + half]);
}

void ancestry_init(struct ancestry *ancestry, const struct catalog *catalog)
{
    size_t count = catalog->contexts->len;
    ancestry->run_count = count / RUN_LENGTH + 1;
    ancestry->places = table_memory_new((count + 1) * sizeof *ancestry->places);
    ancestry->depths = g_new0(uint32_t, ancestry->run_count * RUN_LENGTH);
    list_depth_first(ancestry, catalog);
    summarize_runs(ancestry);
    for (struct ancestry_place *place = ancestry->places; place < ancestry->places + count; place++) {
        size_t run_start = place->position - place->position % RUN_LENGTH;
        place->least_up_to = least_depth(ancestry, run_start, place->position + 1);
        place->least_after = least_depth(ancestry, place->position + 1, run_start + RUN_LENGTH);
    }
}

void ancestry_clear(struct ancestry *ancestry)
{
    g_aligned_free(ancestry->places);
    g_free(ancestry->depths);
    g_free(ancestry->least);
}

static uint32_t shared_depth(const struct ancestry *ancestry, const struct ancestry_place *earlier,
                             const struct ancestry_place *later)
{
    if (earlier->position == later->position || earlier->depth == 0)
        return earlier->depth;
    size_t first_run = earlier->position / RUN_LENGTH + 1;
    size_t end_run = later->position / RUN_LENGTH;
    if (first_run > end_run)
        return least_depth(ancestry, earlier->position + 1, later->position + 1) - 1;
    uint32_t least = MIN(earlier->least_after, later->least_up_to);
    if (first_run < end_run) {
        size_t k = g_bit_storage(end_run - first_run) - 1;
        const uint32_t *level = ancestry->least + k * ancestry->run_count;
        least = MIN(least, MIN(level[first_run], level[end_run - ((size_t)1 << k)]));
    }
    return least - 1;
}

uint32_t ancestry_move(const struct ancestry *ancestry, struct ancestry_place *place, uint32_t context)
{
    struct ancestry_place from = *place;
    *place = context == NO_REFERENCE ? (struct ancestry_place){0} : ancestry->places[context];
    bool forwards = from.position < place->position;
    return place->depth - shared_depth(ancestry, forwards ? &from : place, forwards ? place : &from) + 1;
}
