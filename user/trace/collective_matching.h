/* Finds the parts that belong to one collective: the members of a communicator make theirs in one order. */
#pragma once

#include "trace/mpi_log.h"
#include "trace/time_range.h"

struct collective_counts {
    uint64_t unmatched_parts; /* in which no other rank was seen */
    uint64_t partial;         /* collectives that lack a member */
};

/* `parts` are two or more struct collective_part, the first to start first. Those only counted are missing.
 */
typedef void collective_found(void *self, const struct trace_comm *comm, const GPtrArray *parts);

/* The range affects only the counts. */
struct collective_counts collectives_match(const struct mpi_log *log, struct time_range range,
                                           collective_found *found, void *self);
