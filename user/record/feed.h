/* What brings the kernel's records to the engine: BPF, or plain perf events where that is not permitted. */
#pragma once

#include "base/units.h"
#include "record/tasks.h"

/*
 * Records that wait for unwind rules move from their rings to a backlog in memory. The rings fill while that
 * is worked off, so they go on being emptied into it. That ends some time after the last wait, or an overload
 * would keep the backlog full.
 */
#define BACKLOGS_BYTES (256 * MIB)
#define BACKLOG_REFILL_TIME NS_PER_S
#define BACKLOG_REFILL_RECORDS 32

/* All of it outlives the feed. */
struct feed_setup {
    const struct record_config *config;
    const struct tracer_scope *scope;
    struct tracer *tracer;
    struct tasks *tasks;
    struct binaries *binaries;
    const struct processes *processes;
    struct gap_log *gaps;
    int poller; /* an epoll descriptor, for rings that fill */
};

struct feed_counts {
    uint64_t samples;
    uint64_t records; /* of any kind */
};

struct feed {
    /* Finds the tasks in scope and follows them. NULL on failure. */
    void *(*open)(const struct feed_setup *setup, GError **error);
    void (*close)(void *state);
    /* Optional. */
    void (*set_recording)(void *state, bool recording);

    /* A round: tasks and mappings are read up to `limit` and applied, and then all else is drained. */
    void (*read_tasks)(void *state, uint64_t limit);
    /* False when records were left for a later round, to wait for unwind rules. */
    bool (*drain)(void *state, uint64_t limit, bool may_wait);

    /* Closes the streams into the former journal. Without one, nothing is drained. */
    void (*set_journal)(void *state, struct journal *journal);
    void (*describe)(void *state, struct journal_stream *session);
    /* Has a later round say what each thread is doing. */
    bool (*report_states)(void *state, GError **error);
    /* Optional. Likewise, for the CPU time that each thread has used. */
    void (*report_cpu_times)(void *state);
    void (*flush)(void *state);
    struct feed_counts (*count)(const void *state);
};

extern const struct feed bpf_feed, perf_feed;
