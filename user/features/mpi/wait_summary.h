/* The MPI waits of an archive, summed into groups, each with what its late ranks were doing. */
#pragma once

#include "features/mpi/wait_states.h"
#include "report/activities.h"

enum wait_grouping {
    WAITS_BY_PATH, /* a group for each kind, rank and call path */
    WAITS_BY_SITE, /* for each kind and call path */
    WAITS_BY_RANK, /* for each kind and rank */
    WAITS_BY_KIND,
    WAITS_BY_COMM, /* for each kind and communicator */
};

struct wait_cause {
    int32_t late_rank;
    struct activity activity;
};

struct wait_group {
    enum wait_kind kind;
    const struct trace_location *location; /* these three: of its longest wait */
    const struct trace_context *context;   /* this and the next may be NULL */
    const struct trace_comm *comm;
    uint64_t count;
    uint64_t total_ns;
    uint64_t most_ns;
    int32_t late_rank; /* the one that was waited for longest */
    GArray *causes;    /* the longest first; empty before wait_summary_explain */
};

struct wait_summary {
    GPtrArray *groups; /* the longest first */
    uint64_t total_ns;
    bool has_records;
    bool has_totals; /* of messages, whose waits are missing */
    char *gaps;      /* as wait_states_describe_gaps gives them */
    struct wait_totals *totals;
};

/* Of the selected threads, within the range. NULL on failure. */
struct wait_summary *wait_summary_read(struct reader *reader, struct time_range range, enum wait_grouping by,
                                       GError **error);

/* Fills in the causes, which takes up to two more visits. */
bool wait_summary_explain(struct wait_summary *summary, struct reader *reader, GError **error);

void wait_summary_free(struct wait_summary *summary);

/* "rank 1: computing in solve 71%, preempted by backup (812) 25%" */
char *wait_group_describe_causes(const struct wait_group *group);
