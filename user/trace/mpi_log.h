/* The ends of all messages and the parts of all collectives in an archive, each with the call it is in. */
#pragma once

#include "trace/message_pairs.h"
#include "trace/message_totals.h"
#include "trace/reader.h"

struct mpi_call {
    uint64_t enter;
    uint64_t leave;
    uint64_t waiting_since;              /* `enter`, or the start of the failed polls that led up to it */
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
    enum {
        COLLECTIVE_ON_COMM,
        COLLECTIVE_ON_WINDOW,
        COLLECTIVE_ON_FILE, /* a read, write, flush or setting, which is a barrier by its `operation` */
    } object;
    bool moves_data;
    bool is_io_record; /* a long call has that even where a total has counted it */
};

/* Sends, receives or parts of collectives that a thread only counted. See struct message_totals. */
struct counted_run {
    uint64_t since;
    uint64_t last;
    uint64_t count;
    uint64_t unmatched; /* of them, once the messages are matched */
    enum message_operation operation;
    uint32_t location;
    uint32_t comm;
    int32_t rank;
    int32_t peer; /* this and the next are negative if mixed */
    int32_t tag;
    uint16_t era; /* see peer_balance.h */
    bool is_selected;
};

/* From the locking of a window to its unlocking. */
struct lock_epoch {
    uint64_t released; /* when the call for that was entered; UINT64_MAX if it was not seen */
    uint32_t requested_in;
    uint32_t longest_in; /* of the accesses and flushes in between; this and the next may be MPI_NONE */
    uint32_t released_in;
    uint32_t comm;
    int32_t rank;
    int32_t target; /* negative for all ranks */
    bool is_exclusive;
};

/* From MPI_Win_start to MPI_Win_complete, or from MPI_Win_post to MPI_Win_wait, with one of the group. */
struct active_epoch {
    uint64_t opened;
    uint32_t opened_in;
    uint32_t longest_in; /* of the accesses in between; this and the next may be MPI_NONE */
    uint32_t closed_in;
    uint32_t comm;
    int32_t origin;
    int32_t target;
    bool is_exposure; /* the target's side */
};

struct mpi_log {
    const struct trace *trace;
    GArray *calls; /* only those that the arrays below name, probes, and those that never returned */
    GArray *sends;
    GArray *receives;
    GArray *collectives;
    GArray *counted;
    GArray *counted_accesses; /* one-sided */
    GArray *epochs;
    GArray *active_epochs;
    GHashTable *seen_from_init; /* ranks, plus one */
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

/* MPI_Init or MPI_Session_init, so that none of the rank's messages came before the archive. */
static inline bool mpi_log_saw_start(const struct mpi_log *log, int32_t rank)
{
    return g_hash_table_contains(log->seen_from_init, GUINT_TO_POINTER((guint)rank + 1));
}

/* Only then is the order of two close events certain. */
static inline bool mpi_log_shares_clock(const struct mpi_log *log, uint32_t call, uint32_t other)
{
    return mpi_log_location(log, call)->host == mpi_log_location(log, other)->host;
}
