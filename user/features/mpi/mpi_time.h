/* The time and bytes of each rank's MPI calls, by context: those on the timeline and those only counted. */
#pragma once

#include "report/filtered.h"
#include "report/rows.h"
#include "trace/message_totals.h"
#include "trace/walker.h"

struct mpi_totals {
    uint64_t calls;
    uint64_t filtered; /* of `calls` */
    uint64_t total_ns;
    uint64_t most_ns;
    uint64_t sent_bytes;
    uint64_t received_bytes;
    bool has_unknown_size; /* a receive gave only the length of its buffer */
};

struct mpi_process {
    uint32_t index;
    int32_t rank; /* TRACE_ABSENT where the library was not understood */
    int64_t pid;
    const char *command;
    const char *host;
    uint64_t begin;
    uint64_t end;
    uint64_t setup_ns;        /* in MPI_Init and MPI_Finalize */
    struct mpi_totals totals; /* of all other calls */
    uint32_t calling_threads;
    bool has_calls;
};

struct mpi_usage {
    const struct mpi_process *process;
    const struct trace_region *region;
    const struct trace_context *context; /* NULL where that was not kept */
    const struct trace_comm *comm;       /* only where that is what they are summed by; NULL for none */
    struct mpi_totals totals;
};

/* What a function sent in sizes that need `bits` bits; MPI_SIZE_UNKNOWN where only their sum is known. */
struct mpi_size_class {
    const struct trace_region *region;
    unsigned bits;
    uint64_t messages;
    uint64_t bytes;
};

enum {
    MPI_SIZE_UNKNOWN = 65
};

struct mpi_time {
    struct time_range range;
    struct rows processes; /* also those that never call MPI */
    struct rows usages;
    struct rows sizes;
    bool has_message_totals; /* without them, calls that were only counted do not say what they received */
    bool is_sampled;

    const struct reader *reader;
    uint32_t as_posted_attribute;
    struct filtered_reader filtered;
    struct message_totals_reader messages;
    struct mpi_process *process;
    struct mpi_usage *call; /* the outermost open one */
    GHashTable *posters;    /* the usage that began each open collective, by request */
    bool thread_has_calls;
};

/* Walk with the `struct mpi_time` as `self`, then finish. */
void mpi_time_init(struct mpi_time *time, const struct reader *reader, struct time_range range);
extern const struct walker_visitor mpi_time_visitor;
void mpi_time_finish(struct mpi_time *time);
void mpi_time_clear(struct mpi_time *time);

/* The next four are for use during a walk. */
struct mpi_usage *mpi_time_usage(struct mpi_time *self, const struct walker *walker,
                                 const struct trace_region *region, const struct trace_context *context);
/* What a metric's event counts of MPI within the range, without its `process`. False for nothing. */
bool mpi_time_read_counted(const struct mpi_time *time, const struct walker *walker,
                           const struct trace_metric *metric, const double *values,
                           struct mpi_usage *counted);
/* Whether the present record gives only the length of its buffer. */
bool mpi_time_lacks_size(const struct mpi_time *time);
/* Of a call that is being left. */
struct mpi_totals mpi_totals_of_call(const struct walker *walker, const struct walker_call *call);

void mpi_totals_add(struct mpi_totals *sum, const struct mpi_totals *part);

bool mpi_function_sets_up(const struct trace_region *region);

/* Its lifetime within the range, less `setup_ns`. */
uint64_t mpi_process_time(const struct mpi_time *time, const struct mpi_process *process);
