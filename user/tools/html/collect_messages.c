/* Messages, on the lanes of their senders. */
#include "tools/html/collect.h"
#include "trace/message_matching.h"

static void add_message(struct model *model, const struct mpi_log *log, const struct message_end *send)
{
    const struct message_end *receive = &g_array_index(log->receives, struct message_end, send->partner);
    uint32_t received_in = receive->completed_in == MPI_NONE ? receive->posted_in : receive->completed_in;
    const struct trace_location *receiver = mpi_log_location(log, received_in);
    /* Between hosts the clocks may put the arrival first. */
    struct piece piece = {send->time, MAX(send->time, receive->time), (double)send->bytes, receiver->index,
                          .count = 1};
    if (!time_range_touches(model->range, piece.start, piece.end))
        return;
    /* Even a receiver that was not selected needs its name on the page. */
    model_row(model, receiver);
    model_add_whole(model, model_row(model, mpi_log_location(log, send->posted_in)), LANE_MESSAGES, piece);
}

/* It lasts for as long as it was seen to: until its send completed. `of_rank` has a location of each rank. */
static void add_unmatched(struct model *model, const struct mpi_log *log, const struct message_end *send,
                          GHashTable *of_rank)
{
    const struct trace_location *receiver = g_hash_table_lookup(of_rank, GINT_TO_POINTER(send->receiver));
    const struct mpi_call *last =
        mpi_log_call(log, send->completed_in == MPI_NONE ? send->posted_in : send->completed_in);
    struct piece piece = {send->time, MAX(send->time, MIN(last->leave, model->trace->length_ns)),
                          (double)send->bytes, receiver ? receiver->index : model->trace->locations->len,
                          .count = 1};
    if (!time_range_touches(model->range, piece.start, piece.end))
        return;
    if (receiver)
        model_row(model, receiver);
    model_add_whole(model, model_row(model, mpi_log_location(log, send->posted_in)), LANE_UNMATCHED, piece);
}

static GHashTable *find_ranks(const struct trace *trace)
{
    GHashTable *of_rank = g_hash_table_new(NULL, NULL);
    for (guint i = trace->locations->len; i-- > 0;) {
        struct trace_location *location = trace->locations->pdata[i];
        if (location->rank != TRACE_ABSENT)
            g_hash_table_insert(of_rank, GINT_TO_POINTER(location->rank), location);
    }
    return of_rank;
}

bool collect_messages(struct reader *reader, struct model *model, GError **error)
{
    if (model->trace->rank_count == 0)
        return true;
    struct mpi_log *log = mpi_log_read(reader, error);
    if (!log)
        return false;
    struct message_counts counts = messages_match(log, model->range);
    model->unmatched_messages = counts.unmatched_sends + counts.unmatched_receives;
    g_autoptr(GHashTable) of_rank = find_ranks(model->trace);
    for (guint i = 0; i < log->sends->len; i++) {
        const struct message_end *send = &g_array_index(log->sends, struct message_end, i);
        if (!message_end_counts(log, send, WHOLE_ARCHIVE))
            continue;
        if (message_end_is_unmatched(send))
            add_unmatched(model, log, send, of_rank);
        else if (send->partner != MPI_NONE)
            add_message(model, log, send);
    }
    mpi_log_free(log);
    return true;
}
