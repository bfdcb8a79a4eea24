/* Which perf counters and tracepoints to record. */
#pragma once

#include "features/counters/feature.h"
#include "perf/events.h"
#include "record/option_group.h"

struct counter_config {
    /* Of struct counter (counter_set.h); NULL for none. */
    GPtrArray *of_threads;
    GPtrArray *uncore;
    bool standard;

    /* Readings between switches and samples: by time, or at every `leader_count` events of the leader. */
    uint64_t frequency;
    uint64_t leader_count;
    struct event leader;

    GPtrArray *tracepoints; /* of struct tracepoint (tracepoint_format.h); NULL for none */
};

static inline struct counter_config *counter_config(const struct record_config *config)
{
    return config_of_group(config, &counter_options);
}
