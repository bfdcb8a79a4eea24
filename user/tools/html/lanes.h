/*
 * Everything that the page shows over time is a lane of pieces. Lanes share a budget: when it runs out, the
 * fullest sum their short pieces on a grid of time. Sums keep their amounts and counts, so totals stay right,
 * and memory follows the budget and not the events.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Between start and end, `count` occurrences of `key` amounted to so much: time, bytes or a weight. */
struct piece {
    uint64_t start;
    uint64_t end;
    double amount;
    uint32_t key;
    uint32_t count : 31;
    bool is_sum : 1; /* so its times are those of a cell of the grid, and not its own */
};

enum {
    PIECE_COUNT_MAX = INT32_MAX
};

enum lane_merging {
    MERGE_BY_KEY,      /* one sum for each key in a cell of the grid */
    MERGE_BY_FEW_KEYS, /* the same, but a cell's later keys all become the pool's `other_key` */
    MERGE_BY_LOT,      /* one piece for a cell, under a key that is drawn by amount */
};

struct lane {
    struct piece *pieces;
    size_t length;
    size_t capacity;
    uint64_t grain_ns; /* of the grid; 0 while nothing is summed */
    enum lane_merging merging;
    bool is_unordered;
    struct lane_pool *pool;
};

struct lane_pool;

struct lane_pool *lane_pool_new(size_t budget, uint32_t other_key);
void lane_pool_free(struct lane_pool *pool);

/* Pieces that reach beyond this time are never summed, so that a total of all of it stays exact. */
void lane_pool_set_extent(struct lane_pool *pool, uint64_t from, uint64_t to);

/* Orders all lanes by start, and sums until they hold `budget` pieces or can shrink no further. */
void lane_pool_fit(struct lane_pool *pool, size_t budget);

size_t lane_pool_length(const struct lane_pool *pool);

/* The pool owns the lane. */
struct lane *lane_new(struct lane_pool *pool, enum lane_merging merging);
struct lane *lane_copy(const struct lane *lane);

/* In any order, though that of time is fastest. Keys should be small numbers. */
void lane_add(struct lane *lane, struct piece piece);

static inline struct piece piece_of_span(uint64_t start, uint64_t end, uint32_t key)
{
    return (struct piece){start, end, (double)(end - start), key, .count = 1};
}
