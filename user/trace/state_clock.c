#include "trace/state_clock.h"

#include "format/call_names.h"

static void change_state(struct state_clock *clock, uint64_t time, enum thread_state state)
{
    uint64_t from = MAX(clock->since, clock->range.from);
    uint64_t to = clock->stands_in ? 0 : MIN(time, clock->range.to);
    if (to > from)
        clock->spent_ns[clock->state] += to - from;
    if (to > from && clock->observe)
        clock->observe(clock->observer, clock->state, (struct time_range){from, to},
                       (double)(to - from) / 1e9);
    clock->state = state;
    clock->since = time;
}

void state_clock_start(struct state_clock *clock, struct time_range range, uint64_t time,
                       const struct trace_thread *thread)
{
    *clock = (struct state_clock){.range = range,
                                  .state = THREAD_RUNNING,
                                  .since = time,
                                  .stands_in = thread->tid == 0 || thread->is_aside};
}

void state_clock_enter(struct state_clock *clock, uint64_t time, const struct trace_context *context)
{
    if (context->region->state != THREAD_RUNNING)
        change_state(clock, time, context->region->state);
}

void state_clock_leave(struct state_clock *clock, uint64_t time, const struct trace_context *context)
{
    if (context->region->state != THREAD_RUNNING)
        change_state(clock, time, THREAD_RUNNING);
}

void state_clock_add_totals(struct state_clock *clock, uint64_t time, const struct trace_metric *metric,
                            const double *values)
{
    enum {
        THREADS = 1,
        SPAN,
        FIRST_STATE
    };
    static const enum thread_state states[] = {THREAD_RUNNING, THREAD_RUNNABLE, THREAD_SLEEPING,
                                               THREAD_BLOCKED};
    if (metric->member_count != FIRST_STATE + G_N_ELEMENTS(states) ||
        !g_str_equal(metric->members[0]->name, FILTERED_WAITS) || !(values[SPAN] >= 0))
        return;
    uint64_t from = time - (uint64_t)MIN(values[SPAN] * 1e9, (double)time / 1.000001);
    struct time_range stretch = {MAX(from, clock->range.from), MIN(time + 1, clock->range.to)};
    if (time_range_contains(clock->range, time) && values[THREADS] > 0)
        clock->folded_threads += (uint64_t)MIN(values[THREADS], UINT32_MAX);
    for (size_t i = 0; i < G_N_ELEMENTS(states) && stretch.from < stretch.to; i++) {
        double seconds =
            values[FIRST_STATE + i] * (double)(stretch.to - stretch.from) / (double)(time + 1 - from);
        if (!(seconds > 0 && seconds < 1e9))
            continue;
        clock->spent_ns[states[i]] += (uint64_t)(seconds * 1e9);
        clock->unshown_ns += clock->stands_in ? 0 : (uint64_t)(seconds * 1e9);
        if (clock->observe)
            clock->observe(clock->observer, states[i], stretch, seconds);
        if (clock->observe && !clock->stands_in)
            clock->observe(clock->observer, THREAD_RUNNING, stretch, -seconds);
    }
}

void state_clock_stop(struct state_clock *clock, uint64_t time)
{
    change_state(clock, time, THREAD_RUNNING);
    clock->spent_ns[THREAD_RUNNING] -= MIN(clock->spent_ns[THREAD_RUNNING], clock->unshown_ns);
}
