/*
 * Reads one thread's shared memory. The thread may write anything there at any time, so each record is copied
 * before it is checked, and a ring that makes no sense is given up.
 */
#pragma once

#include "features/preload/entries.h"
#include "record/gaps.h"

/* A call is announced once it has been open for this long. By then the library is sure to keep it. */
#define ANNOUNCED_AFTER_NS (2 * PRELOAD_LONG_CALL_NS)

struct preload_ring {
    struct preload_memory *memory;
    struct thread_entries *entries;
    bool only_counts;
    bool is_broken;
    uint64_t tail;
    uint64_t last_time;       /* of a record */
    struct preload_call open; /* announced, and not ended; its `begin` is 0 for none */
    uint64_t ended_begin;     /* of the last call that has ended */
    uint64_t polled_until;    /* a run of polls was ended at this time, though it might have gone on */
    struct loss_meter losses;
    uint32_t lost; /* beside what the thread has counted */
};

/* Everything up to `limit`. */
void preload_ring_drain(struct preload_ring *ring, uint64_t limit);

/* Between a journal and the next, after each has been drained up to that moment. */
void preload_ring_end_journal(struct preload_ring *ring);
void preload_ring_begin_journal(struct preload_ring *ring);

/* At the end of the thread or of the recording: also the totals and the call that are not in the ring yet. */
void preload_ring_finish(struct preload_ring *ring, uint64_t end);
