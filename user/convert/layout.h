/* Which location each thread is written to. Every location is two files, and readers open them all at once.
 */
#pragma once

#include "convert/timeline.h"

enum {
    OWN_LOCATIONS_MAX = 1000
};

struct layout_group {
    uint32_t name;
    uint32_t creator;    /* an earlier group, or NO_REFERENCE */
    uint32_t cpu;        /* its index in the session's CPUs, or NO_REFERENCE */
    uint32_t container;  /* a string, or 0 */
    bool is_placeholder; /* for a rank that was not recorded; these come last */
};

struct layout_location {
    uint32_t name;
    uint32_t group;
    GPtrArray *threads;        /* one after the other in time; empty with a track */
    const struct track *track; /* a CPU's or a place's */
    uint64_t event_count;
    bool holds_metrics;
};

struct layout {
    GArray *groups;
    GArray *locations;             /* those of a group stand together */
    uint32_t *process_groups;      /* by process */
    uint32_t *place_locations;     /* by place */
    GArray *global_rank_locations; /* uint64_t; one more than there are global ranks stands for any unknown
                                      rank */
};

void layout_init(struct layout *layout, const struct timeline *timeline);
void layout_clear(struct layout *layout);
