/*
 * The medians and 99th percentiles of a view's rows, by nearest rank. Memory is bounded: beyond some hundred
 * thousand distinct durations, they are sorted in a scratch file.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/table.h"

/* What is known of a duration. The two are equal for one that was measured. */
struct duration_bounds {
    uint64_t least_ns;
    uint64_t most_ns;
};

/* One row's. All zeros is an empty one. It must stay in place until percentiles_finish() has filled it. */
struct distribution {
    uint64_t count;
    struct duration_bounds median;
    struct duration_bounds p99;
    uint32_t number; /* from 1 */
};

struct percentiles;

struct percentiles *percentiles_new(void);
void percentiles_free(struct percentiles *percentiles);

void percentiles_add(struct percentiles *percentiles, struct distribution *distribution,
                     struct duration_bounds bounds, uint64_t count);

bool percentiles_finish(struct percentiles *percentiles, GError **error);

/* False when the bounds leave an error of more than 5%. */
bool percentile_is_known(struct duration_bounds bounds);

/* In microseconds. Empty unless it is known. */
struct cell percentile_cell(const struct distribution *distribution, struct duration_bounds bounds);
