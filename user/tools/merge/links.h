/*
 * The synchronisation points of two clocks, reduced to the few that can bound a straight line between them.
 * With the first clock's time as `y` and the second's as `x`, the line y = start + rate * x must pass above
 * whatever went forth, from the first to the second, and below whatever came back.
 */
#pragma once

#include "tools/merge/sync_points.h"

enum direction {
    FORTH,
    BACK
};

struct link {
    uint32_t clocks[2]; /* the lower number first */
    GArray *hulls[2];   /* by direction */
    guint sizes_when_pruned[2];
};

/* Of `struct link`. A clock with very many peers is linked to some of them, but stays connected. */
GArray *links_collect(struct sync_points *sync_points, uint32_t clock_count);

static inline bool link_is_two_way(const struct link *link)
{
    return link->hulls[FORTH]->len && link->hulls[BACK]->len;
}

/* The least and the greatest start of a line with this rate. Infinite where nothing went that way. */
double link_least_start(const struct link *link, double rate);
double link_greatest_start(const struct link *link, double rate);

struct offset_estimate {
    double value;
    double doubt; /* the width of the range that it may lie in */
};

/* Of rate - 1. It is 0 unless the synchronisation points rule that out. */
struct offset_estimate link_drift(const struct link *link);

/* A guess for a link of one direction: that its quickest messages took equally long. */
struct offset_estimate link_drift_one_way(const struct link *link);

/* Disjoint sets of clocks. Each starts as its own parent, and a set's root is its lowest member. */
uint32_t set_root(uint32_t *parents, uint32_t member);
bool set_join(uint32_t *parents, uint32_t one, uint32_t other);
uint32_t *sets_new(uint32_t count);
