/* A thread's latest turn on a CPU, which is when its counters grew: they stand still while it waits. */
#pragma once

#include "trace/reader.h"
#include "trace/time_range.h"

struct last_turn {
    uint64_t earlier_end; /* of the turn before `finished` */
    struct time_range finished;
    uint64_t running_since; /* UINT64_MAX while it waits */
};

static inline struct last_turn last_turn_begin(uint64_t time)
{
    return (struct last_turn){time, {time, time}, time};
}

/* From a visitor's `enter` and `leave`. Regions that are not states change nothing. */
static inline void last_turn_enter(struct last_turn *turn, uint64_t time, const struct trace_context *context)
{
    if (context->region->state == THREAD_RUNNING)
        return;
    if (time > turn->running_since)
        *turn = (struct last_turn){turn->finished.to, {turn->running_since, time}, 0};
    turn->running_since = UINT64_MAX;
}

static inline void last_turn_leave(struct last_turn *turn, uint64_t time, const struct trace_context *context)
{
    if (context->region->state != THREAD_RUNNING)
        turn->running_since = time;
}

/*
 * When the growth between two readings began: with the latest turn, if the thread hardly ran between the
 * first reading and that turn. Otherwise at the first reading.
 */
static inline uint64_t last_turn_growth_start(const struct last_turn *turn, uint64_t before, uint64_t now)
{
    bool runs = now > turn->running_since;
    uint64_t start = runs ? turn->running_since : turn->finished.from;
    uint64_t earlier_end = runs ? turn->finished.to : turn->earlier_end;
    return start > before && earlier_end <= before + (now - start) / 10 ? start : before;
}
