/* Follows which of one place's stretches are open, as time goes forward. */
#pragma once

#include "report/activities.h"

struct sweep {
    const struct stretch *next;
    const struct stretch *end;
    GPtrArray *open;
};

/* By place, then by start. */
void stretches_sort(GArray *stretches);

/* `stretches` are sorted. A sweep starts as all zeros, and can be started again. */
void sweep_start(struct sweep *sweep, const GArray *stretches, uint32_t place);
void sweep_clear(struct sweep *sweep);

/* Leaves in `open` the stretches that overlap this span. `from` must not fall from call to call. */
void sweep_to(struct sweep *sweep, uint64_t from, uint64_t to);

static inline bool sweep_is_over(const struct sweep *sweep)
{
    return sweep->next == sweep->end && sweep->open->len == 0;
}

static inline uint64_t stretch_overlap(const struct stretch *stretch, uint64_t from, uint64_t to)
{
    return time_range_overlap((struct time_range){stretch->from, stretch->to}, from, to);
}
