/* Replaying a journal: who lived when, what state each thread was in, and who ran on each CPU. */
#pragma once

#include "archive/session.h"
#include "archive/stack_tree.h"
#include "archive/tracks.h"

struct timeline_process {
    uint32_t number; /* its index */
    uint32_t pid;    /* as the user sees it */
    uint32_t comm;
    uint32_t container; /* a string; the empty one, 0, for none */
    const struct timeline_process *parent;
    uint64_t begin;
    uint64_t end;
    uint32_t kernel_pid;
    uint32_t live_threads;
};

struct timeline_thread {
    struct timeline_process *process; /* NULL for one that is only named on the CPUs' timelines */
    uint32_t sequence;                /* its index */
    uint32_t tid;
    uint32_t comm;
    int exit_status;   /* -1 unless it exited */
    uint64_t cpu_time; /* by the kernel's count; 0 when unknown */
    uint64_t begin;
    uint64_t end;
    struct track track;

    /* The rest belongs to the replay. */
    uint32_t kernel_tid;
    uint32_t cpu;
    uint32_t cpu_context;
    uint8_t state;
    bool state_known; /* a thread that was already there shows it by its first event */
    bool entered;     /* the wait that began at `since` is on the track */
    uint64_t since;
};

struct timeline_cpu {
    struct track track;

    /* The rest belongs to the replay. */
    uint32_t context; /* NO_REFERENCE when idle */
    bool known;
    uint64_t switched_at;
};

struct timeline {
    struct session *session;
    struct catalog *catalog;
    struct stack_tree stacks;
    struct track_store *store;

    GPtrArray *processes;
    GPtrArray *threads; /* in the order of their beginnings */
    GPtrArray *cpus;    /* by number; may have holes */
    uint64_t now;
    uint64_t outcomes[STACK_OUTCOMES];

    GHashTable *live_threads;
    GHashTable *live_processes;
    uint32_t state_contexts[STATE_EXITED];
    uint32_t other_context;
};

void timeline_init(struct timeline *timeline, struct session *session, struct catalog *catalog,
                   struct frames *frames, struct track_store *store);
void timeline_clear(struct timeline *timeline);

/* Entries of tasks, scheduling and samples, in time order; samples as stack_tree_digest() leaves them. */
void timeline_read(struct timeline *timeline, const struct journal_entry *entry);

/* Ends everything that is still open, once the session's end is known. */
void timeline_close(struct timeline *timeline);
