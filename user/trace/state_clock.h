/* How long one thread spent in each state, within a range of time. */
#pragma once

#include "trace/reader.h"
#include "trace/time_range.h"

struct state_clock {
    struct time_range range;
    enum thread_state state;
    uint64_t since;
    uint64_t spent_ns[THREAD_STATE_COUNT];
    bool stands_in; /* for threads that were folded into it; its own timeline says nothing */
    uint64_t folded_threads;
    uint64_t unshown_ns; /* waits that its timeline shows as running */
    /* Optional, and set after the start: is told of each stretch within the range. */
    void (*observe)(void *observer, enum thread_state state, struct time_range stretch, double seconds);
    void *observer;
};

void state_clock_start(struct state_clock *clock, struct time_range range, uint64_t time,
                       const struct trace_thread *thread);

/* Regions that are not states, such as calls, change nothing. */
void state_clock_enter(struct state_clock *clock, uint64_t time, const struct trace_context *context);
void state_clock_leave(struct state_clock *clock, uint64_t time, const struct trace_context *context);

/* From a visitor's `metric`: the totals that --max-size left of short waits. Ignores other metrics. */
void state_clock_add_totals(struct state_clock *clock, uint64_t time, const struct trace_metric *metric,
                            const double *values);

/* Completes `spent_ns`. */
void state_clock_stop(struct state_clock *clock, uint64_t time);
