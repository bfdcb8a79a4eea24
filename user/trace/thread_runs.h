/* One thread's turns on the CPUs, from its states and its metric `CPU`. */
#pragma once

#include "trace/reader.h"

struct thread_run {
    uint64_t since;          /* the last change of state */
    enum thread_state state; /* and that before it: */
    enum thread_state previous;
    int32_t cpu; /* where it ran last; TRACE_ABSENT when unknown */
};

static inline struct thread_run thread_run_begin(uint64_t time)
{
    return (struct thread_run){time, THREAD_RUNNING, THREAD_RUNNING, TRACE_ABSENT};
}

/*
 * A wake-up makes one wait follow another at the same moment, without a turn between them. But only a turn
 * ends a stay in the run queue, even one without a length because the kernel did not report its start.
 */
static inline bool thread_run_has_run(const struct thread_run *run, uint64_t time)
{
    return run->state == THREAD_RUNNING && (time > run->since || run->previous == THREAD_RUNNABLE);
}

static inline void thread_run_change(struct thread_run *run, uint64_t time, enum thread_state state)
{
    *run = (struct thread_run){time, state, run->state, run->cpu};
}

/* From a visitor's `metric`. True if the thread has moved to another CPU. */
static inline bool thread_run_read_cpu(struct thread_run *run, const struct trace_metric *metric,
                                       const double *values)
{
    if (metric->member_count != 1 || !g_str_equal(metric->members[0]->name, "CPU") ||
        !(values[0] >= 0 && values[0] <= UINT16_MAX))
        return false;
    int32_t earlier = run->cpu;
    run->cpu = (int32_t)values[0];
    return earlier != TRACE_ABSENT && earlier != run->cpu;
}
