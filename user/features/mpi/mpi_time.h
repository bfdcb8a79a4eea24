/* The time and bytes of each rank's MPI calls, by context: those on the timeline and those only counted. */
#pragma once

#include "report/filtered.h"
#include "report/rows.h"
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
    const struct trace_context *context; /* NULL for calls that were only counted */
    struct mpi_totals totals;
};

/* What a function sent in sizes that need `bits` bits; MPI_SIZE_UNKNOWN for calls that were only counted. */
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

    const struct reader *reader;
    uint32_t as_posted_attribute;
    struct filtered_reader filtered;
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

void mpi_totals_add(struct mpi_totals *sum, const struct mpi_totals *part);

bool mpi_function_sets_up(const struct trace_region *region);

/* Its lifetime within the range, less `setup_ns`. */
uint64_t mpi_process_time(const struct mpi_time *time, const struct mpi_process *process);
