/* What the samples weigh, by calling context: the basis of every view of sampled code. */
#pragma once

#include "analysis/view.h"

struct cost {
    double seconds; /* on a CPU */
    double events;  /* of generators that do not count time */
    uint64_t samples;
};

static inline void cost_add(struct cost *sum, const struct cost *part)
{
    sum->seconds += part->seconds;
    sum->events += part->events;
    sum->samples += part->samples;
}

/*
 * The cost of the samples whose leaf is each context, by context index, for g_free. NULL on failure.
 * A sample of time weighs its period. Samples of other events share their thread's running time.
 */
struct cost *profile_collect(struct reader *reader, struct time_range range, GError **error);

/* Whether CPU time was recorded at all: by the scheduler's events, or by samples of a clock. */
bool profile_knows_time(const struct trace *trace);

#define NO_CPU_TIME "CPU time is unknown: neither scheduling nor a clock was recorded"
