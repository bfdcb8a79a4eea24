/* The view `messages`: point-to-point traffic, rank by rank. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/units.h"
#include "report/rows.h"
#include "report/view.h"
#include "trace/message_matching.h"

enum {
    SENDER,
    RECEIVER,
    MESSAGES,
    BYTES,
    MEAN_BYTES,
    MAX_BYTES,
    MEAN_US,
    UNMATCHED_SENDS,
    UNMATCHED_RECEIVES,
    SENDER_HOST,
    RECEIVER_HOST,
    TAG,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [SENDER] = {"sender", COLUMN_INTEGER},
    [RECEIVER] = {"receiver", COLUMN_INTEGER},
    [MESSAGES] = {"messages", COLUMN_INTEGER},
    [BYTES] = {"bytes", COLUMN_INTEGER},
    [MEAN_BYTES] = {"mean_bytes", COLUMN_INTEGER},
    [MAX_BYTES] = {"max_bytes", COLUMN_INTEGER},
    [MEAN_US] = {"mean_us", COLUMN_REAL},
    [UNMATCHED_SENDS] = {"unmatched_sends", COLUMN_INTEGER},
    [UNMATCHED_RECEIVES] = {"unmatched_receives", COLUMN_INTEGER},
    [SENDER_HOST] = {"sender_host", COLUMN_TEXT},
    [RECEIVER_HOST] = {"receiver_host", COLUMN_TEXT},
    [TAG] = {"tag", COLUMN_INTEGER},
};

struct rank_traffic {
    int32_t sender;
    int32_t receiver;
    int32_t tag;
    const char *sender_host;
    const char *receiver_host;
    uint64_t messages;
    uint64_t bytes;
    uint64_t most_bytes;
    uint64_t transit_ns;
    uint64_t unmatched_sends;
    uint64_t unmatched_receives;
};

struct message_sums {
    const struct mpi_log *log;
    struct time_range range;
    bool by_tag;
    struct rows rows;
    uint64_t bytes;
    uint64_t backwards; /* messages that seem to arrive before they were sent */
    uint64_t worst_backwards_ns;
};

static struct rank_traffic *traffic_of(struct message_sums *sums, const struct message_end *end)
{
    int32_t tag = sums->by_tag ? end->tag : 0;
    struct rank_traffic *traffic = rows_find(
        &sums->rows, (uint64_t)(uint32_t)end->sender << 32 | (uint32_t)end->receiver, (uint32_t)tag);
    traffic->sender = end->sender;
    traffic->receiver = end->receiver;
    traffic->tag = tag;
    return traffic;
}

static void count_send(struct message_sums *sums, const struct message_end *send)
{
    const struct mpi_log *log = sums->log;
    struct rank_traffic *traffic = traffic_of(sums, send);
    traffic->sender_host = mpi_log_location(log, send->posted_in)->host;
    traffic->messages++;
    traffic->bytes += send->bytes;
    traffic->most_bytes = MAX(traffic->most_bytes, send->bytes);
    sums->bytes += send->bytes;
    if (send->partner == MPI_NONE) {
        traffic->unmatched_sends++;
        return;
    }
    const struct message_end *receive = &g_array_index(log->receives, struct message_end, send->partner);
    uint64_t sent = mpi_log_call(log, send->posted_in)->enter;
    traffic->receiver_host = mpi_log_location(log, receive->posted_in)->host;
    if (receive->time >= sent) {
        traffic->transit_ns += receive->time - sent;
    } else {
        sums->backwards++;
        sums->worst_backwards_ns = MAX(sums->worst_backwards_ns, sent - receive->time);
    }
}

static void count_ends(struct message_sums *sums)
{
    const struct mpi_log *log = sums->log;
    for (guint i = 0; i < log->sends->len; i++) {
        const struct message_end *send = &g_array_index(log->sends, struct message_end, i);
        if (message_end_counts(log, send, sums->range))
            count_send(sums, send);
    }
    for (guint i = 0; i < log->receives->len; i++) {
        const struct message_end *receive = &g_array_index(log->receives, struct message_end, i);
        if (receive->partner != MPI_NONE || !message_end_counts(log, receive, sums->range))
            continue;
        struct rank_traffic *traffic = traffic_of(sums, receive);
        traffic->receiver_host = mpi_log_location(log, receive->posted_in)->host;
        traffic->unmatched_receives++;
    }
}

static struct cell if_known(int32_t number)
{
    return number < 0 ? CELL_EMPTY : CELL_INTEGER(number);
}

static int compare_traffic(const void *one, const void *other)
{
    const struct rank_traffic *first = *(const struct rank_traffic *const *)one;
    const struct rank_traffic *second = *(const struct rank_traffic *const *)other;
    int64_t order = first->sender != second->sender       ? (int64_t)first->sender - second->sender
                    : first->receiver != second->receiver ? (int64_t)first->receiver - second->receiver
                                                          : (int64_t)first->tag - second->tag;
    return (order > 0) - (order < 0);
}

static struct table *tabulate(const struct message_sums *sums)
{
    struct table *table = table_new(NULL, 0);
    bool spans_hosts = sums->log->trace->hosts->len > 1;
    for (size_t i = 0; i < (sums->by_tag ? COLUMN_COUNT : TAG); i++)
        table_add_column(table, columns[i],
                         spans_hosts || !column_is_text(&columns[i]) ? columns[i].name : NULL);
    g_ptr_array_sort(sums->rows.all, compare_traffic);
    for (guint i = 0; i < sums->rows.all->len; i++) {
        const struct rank_traffic *row = sums->rows.all->pdata[i];
        uint64_t matched = row->messages - row->unmatched_sends;
        const struct cell cells[COLUMN_COUNT] = {
            [SENDER] = if_known(row->sender),
            [RECEIVER] = if_known(row->receiver),
            [MESSAGES] = CELL_INTEGER(row->messages),
            [BYTES] = CELL_INTEGER(row->bytes),
            [MEAN_BYTES] = row->messages ? CELL_INTEGER(row->bytes / row->messages) : CELL_EMPTY,
            [MAX_BYTES] = row->messages ? CELL_INTEGER(row->most_bytes) : CELL_EMPTY,
            [MEAN_US] =
                matched ? CELL_REAL((double)row->transit_ns / NS_PER_US / (double)matched) : CELL_EMPTY,
            [UNMATCHED_SENDS] = CELL_INTEGER(row->unmatched_sends),
            [UNMATCHED_RECEIVES] = CELL_INTEGER(row->unmatched_receives),
            [SENDER_HOST] = row->sender_host ? CELL_TEXT(row->sender_host) : CELL_EMPTY,
            [RECEIVER_HOST] = row->receiver_host ? CELL_TEXT(row->receiver_host) : CELL_EMPTY,
            [TAG] = if_known(row->tag),
        };
        table_add_row(table, cells);
    }
    table_sort(table, BYTES);
    return table;
}

static char *describe(const struct message_sums *sums, struct message_counts counts)
{
    if (sums->log->sends->len == 0 && sums->log->receives->len == 0)
        return g_strconcat("No point-to-point messages.", HINT_TO_RECORD(" Record them with ", "--mpi=trace"),
                           hint_applies("--mpi=trace") ? " --mpi=profile keeps only totals." : "", NULL);
    g_autofree char *bytes = g_format_size_full(sums->bytes, G_FORMAT_SIZE_IEC_UNITS);
    GString *caption = g_string_new(NULL);
    g_string_printf(caption, "%" PRIu64 " message%s, %s", counts.sends, counts.sends == 1 ? "" : "s", bytes);
    message_counts_describe(caption, counts);
    if (!counts.unmatched_sends && !counts.unmatched_receives)
        g_string_append(caption, "; none unmatched");
    if (sums->backwards)
        g_string_append_printf(caption,
                               "; %" PRIu64 " seem to arrive up to %.3f ms before they were sent, so the "
                               "hosts' clocks disagree",
                               sums->backwards, (double)sums->worst_backwards_ns / NS_PER_MS);
    return g_string_free(caption, FALSE);
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    struct mpi_log *log = mpi_log_read(reader, error);
    if (!log)
        return NULL;
    struct message_counts counts = messages_match(log, options->range);
    struct message_sums sums = {.log = log,
                                .range = options->range,
                                .by_tag = g_strcmp0(options->by, "tag") == 0,
                                .rows = rows_new(sizeof(struct rank_traffic))};
    count_ends(&sums);
    struct table *table = tabulate(&sums);
    table->caption = describe(&sums, counts);
    rows_clear(&sums.rows);
    mpi_log_free(log);
    return table;
}

const struct view messages_view = {
    .name = "messages", .compute = compute, .groupings = (const char *const[]){"pair", "tag", NULL}};
