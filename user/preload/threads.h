/* What the library keeps for each thread that has made a wrapped call. */
#pragma once

#include "preload/allowance.h"
#include "preload/call_paths.h"
#include "preload/clock.h"
#include "preload/totals.h"

enum {
    INNER_CALLERS = 251
};

/* Failed polls in a row. The ring's open call has its times and its number of polls. */
struct poll_run {
    const void *return_address; /* of the first; NULL when there is no run */
    int64_t credit_ns;          /* for gaps in which the thread may only have been interrupted */
    uint64_t cpu_ns;            /* the thread's CPU time at `cpu_read_at` */
    uint64_t cpu_read_at;
    unsigned runs_to_skip; /* without reading that, as the thread has been computing between its polls */
    unsigned last_skipped;
};

/* Grows, and is used anew by each call. */
struct scratch {
    void *bytes;
    size_t size;
};

struct calling_thread {
    const volatile uintptr_t *outer_mark; /* in the frame of the wrapped call that it is in, or NULL */
    int *error_number;                    /* its errno, which the C library finds only by a call */
    struct thread_clock clock;
    struct ring_writer ring;
    struct allowance allowance;
    uint64_t counting_since; /* 0 while its calls are kept */
    struct poll_run run;
    struct call_paths *paths; /* NULL for none */
    struct scratch handles;
    struct scratch statuses;
    const void *inner_callers[INNER_CALLERS]; /* where the library is known to call itself */
    struct total_index totals;
};

extern _Thread_local struct calling_thread *present_thread __attribute__((tls_model("initial-exec")));

/* For a thread with a ring to report as lost. */
extern _Atomic uint64_t calls_without_ring;

/* Gives the thread its ring. NULL when that fails, as without a free descriptor. */
struct calling_thread *thread_start(const void *library_address);

/* NULL without memory. */
void *scratch_reserve(struct scratch *scratch, size_t size);
