/* What each thread spent in each of OpenMP's constructs, by region. Filtered calls are included. */
#pragma once

#include "features/openmp/constructs.h"
#include "report/view.h"

#define OUTSIDE_REGIONS "[outside regions]"

struct construct_sum {
    uint64_t calls;
    uint64_t total_ns;
    uint64_t least_ns; /* of a whole call; 0 while there is none */
};

/* Names are stored once, so their addresses compare. */
struct thread_share {
    const char *region;
    const char *process;
    const char *thread;
    int32_t rank;
    const struct trace_source *source; /* of a fork's call, or NULL */
    struct construct_sum sums[CONSTRUCTS];
};

struct openmp_sums {
    GPtrArray *shares;
    uint64_t detached_at[CONSTRUCTS]; /* plus one */
    GStringChunk *names;
};

/* Clear it whatever this returns. */
bool openmp_sums_read(struct openmp_sums *sums, struct reader *reader, struct time_range range,
                      GError **error);
void openmp_sums_clear(struct openmp_sums *sums);
