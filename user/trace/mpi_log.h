/* The ends of all messages and the parts of all collectives in an archive, each with the call it is in. */
#pragma once

#include "trace/message_pairs.h"
#include "trace/reader.h"

struct mpi_call {
    uint64_t enter;
    uint64_t leave;
    const struct trace_context *context; /* NULL for a record outside any call */
    uint32_t location;                   /* its index */
    bool is_selected;                    /* by the filters of the report */
    bool is_unfinished;
};

struct collective_part {
    uint64_t started;
    uint32_t posted_in;
    uint32_t completed_in;
    uint32_t comm;
    int32_t rank;
    int32_t root;
    int operation; /* an OTF2_CollectiveOp */
    bool moves_data;
};

struct mpi_log {
    const struct trace *trace;
    GArray *calls; /* only those that the arrays below name, probes, and those that never returned */
    GArray *sends;
    GArray *receives;
    GArray *collectives;
    GHashTable *seen_from_init; /* ranks, plus one; the others may have received before the archive began */
    struct mpi_log_walk *walk;
};

/* Of every rank, whatever the reader's selection: a filter must not drop half of a message. NULL on failure.
 */
struct mpi_log *mpi_log_read(struct reader *reader, GError **error);

void mpi_log_free(struct mpi_log *log);

static inline const struct mpi_call *mpi_log_call(const struct mpi_log *log, uint32_t index)
{
    return &g_array_index(log->calls, struct mpi_call, index);
}

static inline const struct trace_location *mpi_log_location(const struct mpi_log *log, uint32_t call)
{
    return log->trace->locations->pdata[mpi_log_call(log, call)->location];
}

/* Only then is the order of two close events certain. */
static inline bool mpi_log_shares_clock(const struct mpi_log *log, uint32_t call, uint32_t other)
{
    return mpi_log_location(log, call)->host == mpi_log_location(log, other)->host;
}
