/* How often the recording wakes up, which depends on what it records. */
#pragma once

#include "base/units.h"
#include "record/source.h"

#define CHECKPOINT_INTERVAL (400 * NS_PER_MS)

enum pace {
    PACE_BRISK,
    PACE_POLLING, /* nothing is recorded but tasks and polled values */
    PACE_ASLEEP,  /* idle states are recorded, which each wake-up would disturb */
};

enum pace pace_of(const struct record_config *config);

/* Where the recorder stays at PACE_ASLEEP: the first CPU that it may use. BPF wakes it when that one is awake
 * anyway. */
unsigned pace_home_cpu(void);

/* Until the next round; `executed` after an exec. A ring that fills starts one sooner. */
uint64_t pace_round_interval(enum pace pace, const struct record_config *config, bool executed);

/* A sync wakes the disk's and the file system's CPUs. */
bool pace_allows_sync(enum pace pace, uint64_t since_last_ns);
