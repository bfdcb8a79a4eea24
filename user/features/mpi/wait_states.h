/* Where a rank sat in an MPI call only because another had not yet reached its own. */
#pragma once

#include "trace/collective_matching.h"
#include "trace/message_matching.h"

enum wait_kind {
    WAIT_LATE_SENDER,
    WAIT_LATE_RECEIVER,
    WAIT_AT_BARRIER,
    WAIT_AT_N_BY_N,
    WAIT_LATE_BROADCAST,
    WAIT_EARLY_REDUCE,
    WAIT_EARLY_BROADCAST,
    WAIT_LATE_REDUCE,
    WAIT_AT_SCAN,
    WAIT_FOR_NEIGHBOUR,
    WAIT_AT_FENCE,
    WAIT_LOCK_CONTENTION,
    WAIT_LATE_POST,
    WAIT_LATE_COMPLETE,
    WAIT_AT_COLLECTIVE_IO,
    WAIT_AT_CREATE,
    WAIT_AT_FREE,
    WAIT_AT_FINALIZE,
    WAIT_KIND_COUNT,
};

extern const char *const wait_kind_names[WAIT_KIND_COUNT];

/* Each lasts from its call's `waiting_since`. */
struct wait_state {
    uint64_t until;
    uint32_t late_call; /* in the log */
    uint32_t comm;      /* its index, or MPI_NONE */
    enum wait_kind kind;
};

struct wait_states {
    const struct mpi_log *log;
    /* By call. One that waits for several, as MPI_Waitall does, has the longest; `until` is 0 for none. */
    struct wait_state *of_call;
    struct message_counts messages;
    struct collective_counts collectives;
    uint64_t only_counted;     /* sends, receives and parts of collectives */
    uint64_t counted_accesses; /* one-sided ones that were only counted */
    uint64_t unfinished_calls; /* as in a deadlock: nobody came, so there is no late rank */
    uint64_t unfinished_ns;
};

/* Matches the log's messages and collectives. The range affects only the counts. */
struct wait_states wait_states_find(struct mpi_log *log, struct time_range range);
void wait_states_clear(struct wait_states *states);

/* "; 3 sends and ..." for all that could not be analysed, or nothing. */
void wait_states_describe_gaps(const struct wait_states *states, GString *text);
