/* What the samples weigh, by calling context: the basis of every view of sampled code. */
#pragma once

#include "report/view.h"
#include "trace/walker.h"

struct cost {
    double seconds;       /* on a CPU */
    double events;        /* of the chosen counter, or of generators that do not count time */
    double event_squares; /* summed over the samples */
    uint64_t samples;
};

static inline void cost_add(struct cost *sum, const struct cost *part)
{
    sum->seconds += part->seconds;
    sum->events += part->events;
    sum->event_squares += part->event_squares;
    sum->samples += part->samples;
}

struct profile {
    const struct trace *trace;
    struct cost *costs; /* of the samples whose leaf is each context */
    struct cost all;
    uint32_t *functions; /* by region: the first region of that name and binary */
    bool *picked;        /* by region: whether --function lets it through */
    bool knows_time;
    const char *event;        /* what `events` counts; NULL for nothing */
    bool counts_whole_events; /* and not, say, seconds or joules */
    bool weighs_events;       /* rather than time */
    bool weighs_counter;
    bool skips_samples;      /* for a caller that wants only what its observer sees */
    double unsampled_events; /* counted after each thread's last sample */
};

/* Told of each selected thread with the contexts of its samples, whose costs are in `costs` during the call.
 */
struct profile_observer {
    struct walker_client client; /* gets the same visit, and gives its `self` to the next */
    void (*thread_sampled)(void *self, const uint32_t *contexts, size_t count, const struct cost *costs);
};

/* Checks --weight and --function against the archive. Clear it even after a failure. */
bool profile_init(struct profile *profile, const struct trace *trace, const struct view_options *options,
                  GError **error);

/*
 * A sample of time weighs its period, and samples of other events share their thread's running time. With a
 * counter as the weight, a sample gets what its thread counted since the one before. `observer` may be NULL.
 */
bool profile_read(struct profile *profile, struct reader *reader, struct time_range range,
                  const struct profile_observer *observer, GError **error);
void profile_clear(struct profile *profile);

static inline double profile_weight(const struct profile *profile, const struct cost *cost)
{
    return profile->weighs_events ? cost->events : cost->seconds;
}

/* The index of the region that stands for its function. */
static inline uint32_t profile_function(const struct profile *profile, const struct trace_context *context)
{
    return profile->functions[context->region->index];
}

/* Only `costs`, for g_free. NULL on failure. */
struct cost *profile_collect(struct reader *reader, struct time_range range, GError **error);

/* Whether CPU time was recorded at all: by the scheduler's events, or by samples of a clock. */
bool profile_knows_time(const struct trace *trace);

/* Whether some samples count no time, and so get a share of their thread's. */
bool profile_shares_out_time(const struct trace *trace);

#define NO_CPU_TIME "CPU time is unknown: neither scheduling nor a clock was recorded"
