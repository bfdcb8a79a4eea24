#include "tools/export/messages.h"

#include <inttypes.h>

#include "base/message.h"
#include "trace/message_matching.h"

static void add_if_within(struct messages *messages, const struct export_request *request,
                          const struct mpi_log *log, const struct message_end *send)
{
    const struct message_end *receive = &g_array_index(log->receives, struct message_end, send->partner);
    if (receive->completed_in == MPI_NONE || send->comm == MPI_NONE)
        return;
    const struct mpi_call *sending = mpi_log_call(log, send->posted_in);
    const struct mpi_call *receiving = mpi_log_call(log, receive->completed_in);
    if (!sending->is_selected || !receiving->is_selected ||
        !time_range_contains(request->range, send->time) ||
        !time_range_contains(request->range, receive->time) ||
        request->rows->row_of[sending->location] == NO_ROW ||
        request->rows->row_of[receiving->location] == NO_ROW)
        return;
    uint64_t sent = MAX(MIN(sending->leave, receive->time), send->time);
    uint64_t posted = MAX(receive->request_time, request->range.from);
    struct message message = {
        .ends = {{send->time, sent, sending->location}, {receive->time, posted, receiving->location}},
        .bytes = send->bytes,
        .tag = send->tag,
        .comm = send->comm,
    };
    g_array_append_val(messages->all, message);
}

struct ordering {
    const struct messages *messages;
    enum message_side side;
};

static int compare_ends(const void *one, const void *other, void *data)
{
    const struct ordering *by = data;
    const struct message_point *a = &messages_at(by->messages, *(const uint32_t *)one)->ends[by->side];
    const struct message_point *b = &messages_at(by->messages, *(const uint32_t *)other)->ends[by->side];
    if (a->location != b->location)
        return a->location < b->location ? -1 : 1;
    return (a->time > b->time) - (a->time < b->time);
}

bool messages_load(struct messages *messages, const struct export_request *request, GError **error)
{
    *messages = (struct messages){.all = g_array_new(FALSE, FALSE, sizeof(struct message))};
    for (enum message_side side = 0; side < SIDE_COUNT; side++)
        messages->orders[side] = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    if (reader_trace(request->reader)->rank_count == 0)
        return true;
    struct mpi_log *log = mpi_log_read(request->reader, error);
    if (!log)
        return false;
    struct message_counts counts = messages_match(log, request->range);
    for (guint i = 0; i < log->sends->len; i++) {
        const struct message_end *send = &g_array_index(log->sends, struct message_end, i);
        if (send->partner != MPI_NONE)
            add_if_within(messages, request, log, send);
    }
    mpi_log_free(log);
    if (counts.sends > messages->all->len)
        message_notice("%" PRIu64 " of %" PRIu64
                       " messages are not drawn: their receives are not in this export.",
                       counts.sends - messages->all->len, counts.sends);
    for (enum message_side side = 0; side < SIDE_COUNT; side++) {
        for (uint32_t i = 0; i < messages->all->len; i++)
            g_array_append_val(messages->orders[side], i);
        g_array_sort_with_data(messages->orders[side], compare_ends, &(struct ordering){messages, side});
    }
    return true;
}

void messages_clear(struct messages *messages)
{
    g_array_unref(messages->all);
    for (enum message_side side = 0; side < SIDE_COUNT; side++)
        g_array_unref(messages->orders[side]);
}

static const struct message_point *end_at(const struct messages *messages, enum message_side side,
                                          guint position)
{
    return &messages_at(messages, g_array_index(messages->orders[side], uint32_t, position))->ends[side];
}

void messages_rewind(struct messages *messages, const struct trace_location *location)
{
    for (enum message_side side = 0; side < SIDE_COUNT; side++) {
        guint low = 0;
        for (guint high = messages->all->len; low < high;) {
            guint middle = low + (high - low) / 2;
            if (end_at(messages, side, middle)->location < location->index)
                low = middle + 1;
            else
                high = middle;
        }
        messages->next[side] = low;
    }
}

bool messages_take(struct messages *messages, enum message_side side, const struct trace_location *location,
                   uint64_t time, uint32_t *index)
{
    guint position = messages->next[side];
    const struct message_point *end = position < messages->all->len ? end_at(messages, side, position) : NULL;
    if (!end || end->location != location->index || end->time > time)
        return false;
    *index = g_array_index(messages->orders[side], uint32_t, messages->next[side]++);
    return true;
}
