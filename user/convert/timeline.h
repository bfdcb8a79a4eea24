/* Replaying a journal: who lived when, what state each thread was in, and who ran on each CPU. */
#pragma once

#include "convert/burst_weights.h"
#include "convert/io_handles.h"
#include "convert/metrics.h"
#include "convert/mpi_ranks.h"
#include "convert/mpi_receives.h"
#include "convert/nesting.h"
#include "convert/session.h"
#include "convert/timeline_cpus.h"
#include "convert/tracks.h"
#include "format/calls.h"
#include "journal/thread_table.h"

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
    uint32_t global_rank; /* NO_REFERENCE unless it is a rank of MPI */
};

/* Where the calls of a thread's next total were made. Both are NO_REFERENCE once a total has taken them. */
struct tally_site {
    uint32_t pending;
    uint32_t comm;
};

#define NO_TALLY_SITE ((struct tally_site){NO_REFERENCE, NO_REFERENCE})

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
    struct bursts bursts;

    /* The rest belongs to the replay. */
    uint32_t kernel_tid;
    uint32_t cpu;
    uint32_t cpu_context;
    uint8_t state;
    bool state_known;     /* a thread that was already there shows it by its first event */
    bool entered;         /* the wait that began at `since` is on the track */
    bool was_woken_early; /* while it was still on its CPU */
    uint64_t since;
    uint32_t pending;      /* of its innermost open call, or NO_REFERENCE */
    uint32_t wait_pending; /* of the wait that is entered, or NO_REFERENCE for a plain one */
    uint32_t wait_stack;   /* the callers where it left the CPU, or NO_REFERENCE */
    uint64_t left_cpu_at;
    GArray *open_calls;
    bool has_called;
    struct tally_site tally_site;
    GArray *held; /* track events that a call which is not yet known may have begun before */
};

/* A location that is neither a thread nor a CPU, such as a device or a sensor. */
struct timeline_place {
    uint32_t number; /* its index */
    uint32_t name;
    uint32_t group; /* the name of its location group */
    OTF2_LocationType type;
    struct track track;
};

struct timeline {
    struct session *session;
    struct catalog *catalog;
    struct stack_tree stacks;
    struct nesting nesting;
    struct metrics metrics;
    struct io_handles io;
    struct mpi_ranks ranks;
    struct mpi_receives receives;
    struct track_store *store;

    GPtrArray *processes;
    GPtrArray *threads; /* in the order of their beginnings */
    GPtrArray *cpus;    /* by number; may have holes */
    GPtrArray *places;
    bool shows_cpus; /* as locations; set by whoever has events for them */
    uint64_t now;
    uint64_t outcomes[STACK_OUTCOMES];
    uint64_t unseen_starts; /* a thread had a CPU that it was not seen to get */

    struct thread_table live_threads;
    GHashTable *live_processes;
    uint32_t state_contexts[STATE_EXITED];
    uint32_t other_context;
    struct active_replayer *replayers;
    size_t replayer_count;
    size_t call_owners[FUNCTION_KINDS]; /* a replayer, plus one */
    bool holds_events;                  /* because calls are recorded */
    uint64_t wait_threshold;            /* shorter waits are shown without their stacks */
    uint64_t tally_interval; /* of the totals of filtered calls, where that is longer than the kernel's */
    uint32_t woken_by;       /* an attribute, or NO_REFERENCE */
};

void timeline_init(struct timeline *timeline, struct session *session, struct catalog *catalog,
                   struct frames *frames, struct track_store *store);
void timeline_clear(struct timeline *timeline);

/* Once the session's start is known. */
void timeline_begin(struct timeline *timeline);

/* The entries that are not the session's, in time order; samples as stack_tree_digest() leaves them. */
void timeline_read(struct timeline *timeline, const struct journal_entry *entry);

/* Ends everything that is still open, once the session's end is known. */
void timeline_close(struct timeline *timeline);

/* NULL unless it is alive. */
struct timeline_thread *timeline_find_thread(const struct timeline *timeline, uint64_t kernel_tid);
struct timeline_process *timeline_find_process(const struct timeline *timeline, uint64_t kernel_pid);

/* Each costs two files in the archive. */
struct timeline_place *timeline_add_place(struct timeline *timeline, const char *name, const char *group,
                                          OTF2_LocationType type);
