/* Puts the hosts' clocks on one line of time, on which nothing arrives before it has departed. */
#pragma once

#include <math.h>

#include "tools/merge/sync_points.h"

/* Its times are nanoseconds that have elapsed on it since `date_ns`. */
struct host_clock {
    int64_t date_ns; /* by its own calendar */
    int64_t first;   /* the span that its recordings cover */
    int64_t last;

    /* The correction: a straight line and, where no straight lines will do, a bend that is added to it. */
    int64_t offset_ns;
    double drift;
    float *bends; /* NULL, or at every multiple of `1 << bend_shift` after `first` */
    unsigned bend_shift;

    uint32_t reference; /* the first of the clocks that synchronisation points tie it to: perhaps itself */
    double leeway_ns;   /* how far synchronisation points let it move against its closest peer; infinite when
                           only one way */
};

struct disorder {
    uint64_t sync_points; /* with an arrival before a departure */
    uint64_t worst_ns;
};

struct clock_outcome {
    struct disorder by_dates;
    struct disorder remaining;
    uint64_t largest_bend_ns;
};

/* Sets every member from `offset_ns` on. Free the bends with g_free(). */
void clocks_correct(struct host_clock *clocks, uint32_t count, struct sync_points *sync_points,
                    struct clock_outcome *outcome);

/* The first step of that. */
void clocks_fit_lines(struct host_clock *clocks, uint32_t count, struct sync_points *sync_points);

static inline double clock_bend_at(const struct host_clock *clock, int64_t elapsed)
{
    uint64_t since = elapsed - clock->first;
    const float *knot = &clock->bends[since >> clock->bend_shift];
    uint64_t step = UINT64_C(1) << clock->bend_shift;
    return knot[0] + ((double)knot[1] - knot[0]) * (double)(since & (step - 1)) / (double)step;
}

/* Nanoseconds since 1970. It never falls as `elapsed` rises from `first` to `last`. */
static inline int64_t clock_corrected(const struct host_clock *clock, int64_t elapsed)
{
    double change = clock->drift * (double)elapsed + (clock->bends ? clock_bend_at(clock, elapsed) : 0);
    return clock->date_ns + elapsed + clock->offset_ns + (int64_t)floor(change);
}
