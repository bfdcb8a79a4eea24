/*
 * The messages of an archive, paired as trace/message_pairs.h says.
 *
 *     struct mpi_log *log = mpi_log_read(reader, error);
 *     struct message_counts counts = messages_match(log, range);
 *     ... each of log->sends whose `partner` is not MPI_NONE ...
 */
#pragma once

#include "trace/mpi_log.h"
#include "trace/reader.h"
#include "trace/time_range.h"

/* Of the ends within the range, on selected threads. Cancelled ones do not count. */
struct message_counts {
    uint64_t sends;
    uint64_t unmatched_sends;
    uint64_t unmatched_receives;
    uint64_t with_absent_ranks; /* of those two; the closing summary leaves them out */
    uint64_t unpaired; /* sends and receives that are neither paired nor unmatched, because of totals */
};

/* Once per log. Sorts its sends and receives, and sets their `partner`. The range affects only the counts. */
struct message_counts messages_match(struct mpi_log *log, struct time_range range);

/* Whether the end is one of those that are counted. */
bool message_end_counts(const struct mpi_log *log, const struct message_end *end, struct time_range range);

/* "; 3 sends and 1 receive are unmatched", the like for those unpaired, or nothing. */
void message_counts_describe(GString *text, struct message_counts counts);

/* As message_end_counts(), for a total. */
bool counted_run_counts(const struct counted_run *run, struct time_range range);
