#include "tools/html/lanes.h"

#include <stdlib.h>
#include <string.h>

enum {
    FEW_KEYS = 12,
    FEWEST_PIECES = 8,         /* what a lane may keep however many lanes there are */
    FIRST_GRID_PER_PIECE = 16, /* the first grid is finer than an even lane needs, for the sake of bursts */
    SEED = 1,
};

struct lane_pool {
    GPtrArray *lanes;
    size_t length;
    size_t budget;
    size_t next_fit;
    uint64_t from;
    uint64_t to;
    uint32_t other_key;
    GArray *sum_of_key; /* its place in `sums` plus one */
    GArray *sums;       /* of the cell at hand */
    GRand *random;
};

static void free_lane(void *lane)
{
    g_free(((struct lane *)lane)->pieces);
    g_free(lane);
}

struct lane_pool *lane_pool_new(size_t budget, uint32_t other_key)
{
    struct lane_pool *pool = g_new(struct lane_pool, 1);
    *pool = (struct lane_pool){
        .lanes = g_ptr_array_new_with_free_func(free_lane),
        .budget = budget,
        .next_fit = budget + budget / 2,
        .to = UINT64_MAX,
        .other_key = other_key,
        .sum_of_key = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
        .sums = g_array_new(FALSE, FALSE, sizeof(struct piece)),
        .random = g_rand_new_with_seed(SEED),
    };
    return pool;
}

void lane_pool_free(struct lane_pool *pool)
{
    g_ptr_array_unref(pool->lanes);
    g_array_unref(pool->sum_of_key);
    g_array_unref(pool->sums);
    g_rand_free(pool->random);
    g_free(pool);
}

void lane_pool_set_extent(struct lane_pool *pool, uint64_t from, uint64_t to)
{
    pool->from = from;
    pool->to = to;
}

size_t lane_pool_length(const struct lane_pool *pool)
{
    return pool->length;
}

struct lane *lane_new(struct lane_pool *pool, enum lane_merging merging)
{
    struct lane *lane = g_new(struct lane, 1);
    *lane = (struct lane){.merging = merging, .pool = pool};
    g_ptr_array_add(pool->lanes, lane);
    return lane;
}

struct lane *lane_copy(const struct lane *lane)
{
    struct lane *copy = lane_new(lane->pool, lane->merging);
    *copy = *lane;
    copy->pieces = g_memdup2(lane->pieces, lane->length * sizeof *lane->pieces);
    copy->capacity = lane->length;
    lane->pool->length += lane->length;
    return copy;
}

void lane_add(struct lane *lane, struct piece piece)
{
    if (lane->length == lane->capacity) {
        lane->capacity += lane->capacity / 2 + 2;
        lane->pieces = g_renew(struct piece, lane->pieces, lane->capacity);
    }
    lane->is_unordered |= lane->length && piece.start < lane->pieces[lane->length - 1].start;
    lane->pieces[lane->length++] = piece;
    if (++lane->pool->length > lane->pool->next_fit)
        lane_pool_fit(lane->pool, lane->pool->budget);
}

static int compare_starts(const void *one, const void *other)
{
    const struct piece *first = one, *second = other;
    return (first->start > second->start) - (first->start < second->start);
}

static void put_in_order(struct lane *lane)
{
    if (lane->is_unordered)
        qsort(lane->pieces, lane->length, sizeof *lane->pieces, compare_starts);
    lane->is_unordered = false;
}

static uint32_t *place_of(struct lane_pool *pool, uint32_t key)
{
    if (key >= pool->sum_of_key->len)
        g_array_set_size(pool->sum_of_key, key + 1);
    return &g_array_index(pool->sum_of_key, uint32_t, key);
}

static void add_to_sums(const struct lane *lane, struct piece piece)
{
    struct lane_pool *pool = lane->pool;
    if (lane->merging == MERGE_BY_FEW_KEYS && pool->sums->len >= FEW_KEYS && !*place_of(pool, piece.key))
        piece.key = pool->other_key;
    uint32_t *place = place_of(pool, lane->merging == MERGE_BY_LOT ? 0 : piece.key);
    struct piece *sum = *place ? &g_array_index(pool->sums, struct piece, *place - 1) : NULL;
    if (!sum || sum->count > PIECE_COUNT_MAX - piece.count) {
        g_array_append_val(pool->sums, piece);
        *place = pool->sums->len;
        return;
    }
    sum->amount += piece.amount;
    sum->count += piece.count;
    /* By lot and not by turn, which would beat against a program's own rhythm. */
    if (lane->merging == MERGE_BY_LOT && g_rand_double(pool->random) * sum->amount < piece.amount)
        sum->key = piece.key;
}

/* Sums the short pieces of one cell into the lane from `kept` on, and returns the new length. */
static size_t sum_cell(struct lane *lane, size_t first, size_t last, size_t kept)
{
    struct lane_pool *pool = lane->pool;
    uint64_t start = UINT64_MAX, end = 0;
    size_t first_kept = kept;
    for (size_t i = first; i < last; i++) {
        struct piece piece = lane->pieces[i];
        if (piece.end - piece.start >= lane->grain_ns || piece.start < pool->from || piece.end >= pool->to) {
            lane->pieces[kept++] = piece;
            continue;
        }
        start = MIN(start, piece.start);
        end = MAX(end, piece.end);
        add_to_sums(lane, piece);
    }
    size_t summed = last - first - (kept - first_kept);
    /* The sums go before the long pieces that start later. */
    size_t at = first_kept;
    while (at < kept && lane->pieces[at].start <= start)
        at++;
    memmove(&lane->pieces[at + pool->sums->len], &lane->pieces[at], (kept - at) * sizeof *lane->pieces);
    for (guint i = 0; i < pool->sums->len; i++) {
        const struct piece *sum = &g_array_index(pool->sums, struct piece, i);
        *place_of(pool, lane->merging == MERGE_BY_LOT ? 0 : sum->key) = 0;
        lane->pieces[at + i] =
            (struct piece){start, end, sum->amount, sum->key, sum->count, sum->is_sum || summed > 1};
    }
    kept += pool->sums->len;
    g_array_set_size(pool->sums, 0);
    return kept;
}

static void sum_on_grid(struct lane *lane)
{
    uint64_t in_cell = lane->grain_ns - 1;
    size_t kept = 0;
    for (size_t first = 0, last; first < lane->length; first = last) {
        uint64_t cell_end = lane->pieces[first].start | in_cell;
        for (last = first + 1; last < lane->length && lane->pieces[last].start <= cell_end;)
            last++;
        if (last == first + 1)
            lane->pieces[kept++] = lane->pieces[first];
        else
            kept = sum_cell(lane, first, last, kept);
    }
    lane->pool->length -= lane->length - kept;
    lane->length = kept;
}

static void shrink(struct lane *lane, size_t length)
{
    uint64_t extent = lane->pieces[lane->length - 1].start - lane->pieces[0].start;
    /* Pieces that overlap in time may be longer than the starts are apart. */
    for (size_t i = 0; i < lane->length; i++)
        extent = MAX(extent, lane->pieces[i].end - lane->pieces[i].start);
    if (!lane->grain_ns)
        lane->grain_ns = UINT64_C(1) << g_bit_storage(extent / length / FIRST_GRID_PER_PIECE);
    for (sum_on_grid(lane); lane->length > length && lane->grain_ns <= extent / 2; sum_on_grid(lane))
        lane->grain_ns *= 2;
    lane->capacity = lane->length;
    lane->pieces = g_renew(struct piece, lane->pieces, lane->capacity);
}

/* The most that each lane may keep, given that the small ones need less. */
static size_t fair_share(const struct lane_pool *pool, size_t budget)
{
    size_t low = FEWEST_PIECES, high = MAX(budget, low);
    while (low < high) {
        size_t share = (low + high + 1) / 2, total = 0;
        for (guint i = 0; i < pool->lanes->len; i++)
            total += MIN(((const struct lane *)pool->lanes->pdata[i])->length, share);
        if (total <= budget)
            low = share;
        else
            high = share - 1;
    }
    return low;
}

void lane_pool_fit(struct lane_pool *pool, size_t budget)
{
    size_t share = fair_share(pool, budget);
    for (guint i = 0; i < pool->lanes->len; i++) {
        struct lane *lane = pool->lanes->pdata[i];
        put_in_order(lane);
        if (lane->length > share)
            shrink(lane, share);
    }
    pool->budget = budget;
    pool->next_fit = MAX(budget, pool->length) / 2 * 3;
}
