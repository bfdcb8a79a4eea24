/*
 * What a sample weighs in a burst: the first sampling period after a wake-up. The kernel charges a thread for
 * being woken, which no sample can see, and that is several percent of the CPU time of one that sleeps
 * often. So the samples in a thread's bursts share the time that the scheduler counted for those.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct timeline;

/* Marks a sample's period on a track. */
#define SAMPLE_IN_BURST (UINT64_C(1) << 63)

/* Of one thread. All zeros at first. */
struct bursts {
    bool was_woken; /* and has not left a CPU since */
    bool is_running;
    uint64_t running_since;
    uint64_t running_ns; /* in bursts or not */
    uint64_t burst_ns;
    uint64_t sampled_ns; /* the periods of the samples in bursts */
    double factor;       /* for those periods, once settled; 0 to leave them */
};

void bursts_start_running(struct bursts *bursts, uint64_t time);
void bursts_stop_running(struct bursts *bursts, const struct timeline *timeline);

/* Takes the period of a sample of this moment, or 0 for the session's. Returns it with its mark, if any. */
uint64_t bursts_add_sample(struct bursts *bursts, const struct timeline *timeline, uint64_t period);

/* Sets each thread's factor, once all have ended. */
void bursts_settle(struct timeline *timeline);
