/*
 * The k-th shortest duration lies between the k-th lowest of all lower bounds and the k-th lowest of all
 * upper bounds. So both are sorted, together, and counted apart.
 */
#include "report/percentiles.h"

#include <errno.h>

#include "base/io.h"
#include "base/message.h"
#include "base/pair_map.h"
#include "base/sorter.h"
#include "base/units.h"

#define ERROR_MAX 0.05

enum {
    BOUNDS_IN_MEMORY = 3 << 17, /* what a pair_map of 8 MiB holds */
    IS_LOWER = 1,
    IS_UPPER = 2,
    SIDE_BITS = 2,
};

/* A sorter's record. */
struct bound {
    uint64_t number; /* of its distribution */
    uint64_t nanoseconds;
    uint64_t sides;
    uint64_t count;
};

struct percentiles {
    GPtrArray *distributions;
    struct pair_map counts; /* by nanoseconds, and by number and sides */
    struct sorter *sorter;  /* NULL while all fit into `counts` */
    int failure;            /* the errno of opening its file */
};

/* How far the sorted bounds have been read. */
struct ranking {
    uint64_t number;
    uint64_t lower;
    uint64_t upper;
};

struct percentiles *percentiles_new(void)
{
    struct percentiles *percentiles = g_new0(struct percentiles, 1);
    percentiles->distributions = g_ptr_array_new();
    return percentiles;
}

void percentiles_free(struct percentiles *percentiles)
{
    g_ptr_array_unref(percentiles->distributions);
    pair_map_clear(&percentiles->counts);
    g_clear_pointer(&percentiles->sorter, sorter_free);
    g_free(percentiles);
}

static void sort_in_file(struct percentiles *percentiles, struct bound bound)
{
    if (!percentiles->sorter) {
        int scratch = io_open_scratch(g_get_tmp_dir());
        percentiles->failure = scratch < 0 ? errno : 0;
        percentiles->sorter = sorter_new(scratch, sizeof bound, BOUNDS_IN_MEMORY);
    }
    sorter_add(percentiles->sorter, &bound);
}

static struct bound bound_in(const struct pair_slot *slot)
{
    return (struct bound){slot->narrow >> SIDE_BITS, slot->wide, slot->narrow & (IS_LOWER | IS_UPPER),
                          slot->value};
}

static void move_counts_to_file(struct percentiles *percentiles)
{
    for (size_t i = 0; i < percentiles->counts.capacity; i++)
        if (percentiles->counts.slots[i].value)
            sort_in_file(percentiles, bound_in(&percentiles->counts.slots[i]));
    pair_map_clear(&percentiles->counts);
}

static void add_bound(struct percentiles *percentiles, struct bound bound)
{
    if (percentiles->counts.used == BOUNDS_IN_MEMORY)
        move_counts_to_file(percentiles);
    uint32_t *count = bound.count > UINT32_MAX
                          ? NULL
                          : pair_map_claim(&percentiles->counts, bound.nanoseconds,
                                           (uint32_t)(bound.number << SIDE_BITS | bound.sides));
    if (count && *count + bound.count <= UINT32_MAX)
        *count += (uint32_t)bound.count;
    else
        sort_in_file(percentiles, bound);
}

void percentiles_add(struct percentiles *percentiles, struct distribution *distribution,
                     struct duration_bounds bounds, uint64_t count)
{
    if (count == 0)
        return;
    if (!distribution->number) {
        g_ptr_array_add(percentiles->distributions, distribution);
        distribution->number = percentiles->distributions->len;
    }
    distribution->count += count;
    bool is_exact = bounds.least_ns == bounds.most_ns;
    add_bound(percentiles, (struct bound){distribution->number, bounds.least_ns,
                                          IS_LOWER | (is_exact ? IS_UPPER : 0), count});
    if (!is_exact)
        add_bound(percentiles, (struct bound){distribution->number, bounds.most_ns, IS_UPPER, count});
}

static void note_if_reached(uint64_t *result, uint64_t rank, uint64_t before, const struct bound *bound)
{
    if (before < rank && rank - before <= bound->count)
        *result = bound->nanoseconds;
}

static void rank_next(const struct percentiles *percentiles, struct ranking *ranking,
                      const struct bound *bound)
{
    if (ranking->number != bound->number)
        *ranking = (struct ranking){.number = bound->number};
    struct distribution *distribution = percentiles->distributions->pdata[bound->number - 1];
    uint64_t median = distribution->count - distribution->count / 2;
    uint64_t p99 = distribution->count - distribution->count / 100;
    if (bound->sides & IS_LOWER) {
        note_if_reached(&distribution->median.least_ns, median, ranking->lower, bound);
        note_if_reached(&distribution->p99.least_ns, p99, ranking->lower, bound);
        ranking->lower += bound->count;
    }
    if (bound->sides & IS_UPPER) {
        note_if_reached(&distribution->median.most_ns, median, ranking->upper, bound);
        note_if_reached(&distribution->p99.most_ns, p99, ranking->upper, bound);
        ranking->upper += bound->count;
    }
}

static int compare_bounds(const void *one, const void *other)
{
    const struct bound *first = one;
    const struct bound *second = other;
    if (first->number != second->number)
        return first->number < second->number ? -1 : 1;
    return (first->nanoseconds > second->nanoseconds) - (first->nanoseconds < second->nanoseconds);
}

static void rank_in_memory(const struct percentiles *percentiles)
{
    g_autoptr(GArray) bounds = g_array_new(FALSE, FALSE, sizeof(struct bound));
    for (size_t i = 0; i < percentiles->counts.capacity; i++)
        if (percentiles->counts.slots[i].value)
            g_array_append_vals(bounds, (struct bound[]){bound_in(&percentiles->counts.slots[i])}, 1);
    g_array_sort(bounds, compare_bounds);
    struct ranking ranking = {0};
    for (guint i = 0; i < bounds->len; i++)
        rank_next(percentiles, &ranking, &g_array_index(bounds, struct bound, i));
}

bool percentiles_finish(struct percentiles *percentiles, GError **error)
{
    if (!percentiles->sorter) {
        rank_in_memory(percentiles);
        return true;
    }
    move_counts_to_file(percentiles);
    struct ranking ranking = {0};
    for (const struct bound *bound; (bound = sorter_peek(percentiles->sorter));
         sorter_pop(percentiles->sorter))
        rank_next(percentiles, &ranking, bound);
    int failure = percentiles->failure ? percentiles->failure : sorter_failure(percentiles->sorter);
    return !failure ||
           fail(error,
                "cannot sort the durations in %s: %s.\nFree some space, or set TMPDIR to another folder.",
                g_get_tmp_dir(), g_strerror(failure));
}

bool percentile_is_known(struct duration_bounds bounds)
{
    double least = (double)bounds.least_ns;
    double most = (double)bounds.most_ns;
    return most - least <= ERROR_MAX * (most + least);
}

struct cell percentile_cell(const struct distribution *distribution, struct duration_bounds bounds)
{
    if (!distribution->count || !percentile_is_known(bounds))
        return CELL_EMPTY;
    double least = (double)bounds.least_ns;
    double most = (double)bounds.most_ns;
    /* The harmonic mean is off by the same share at either bound. */
    return CELL_REAL((bounds.least_ns == bounds.most_ns ? least : 2 * least * most / (least + most)) /
                     NS_PER_US);
}
