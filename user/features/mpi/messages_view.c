/* The view `messages`: point-to-point and one-sided traffic, rank by rank. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/units.h"
#include "features/mpi/unpaired_traffic.h"
#include "report/rows.h"
#include "report/view.h"
#include "trace/message_matching.h"

enum traffic_grouping {
    BY_PAIR,
    BY_TAG,
    BY_COMMUNICATOR,
};

static const char *const groupings[] = {"pair", "tag", "communicator", NULL};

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
    KEY, /* the tag or the communicator; the rows of pairs lack it */
    COUNTED,
    ONE_SIDED,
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
    [KEY] = {"tag", COLUMN_INTEGER},
    [COUNTED] = {"counted", COLUMN_INTEGER},
    [ONE_SIDED] = {"one_sided", COLUMN_INTEGER},
};

struct rank_traffic {
    int32_t sender;
    int32_t receiver;
    int32_t tag;
    const struct trace_comm *comm;
    const char *sender_host;
    const char *receiver_host;
    uint64_t messages;
    uint64_t bytes;
    uint64_t most_bytes;
    uint64_t counted;
    uint64_t one_sided;
    uint64_t paired;
    uint64_t transit_ns;
    uint64_t unmatched_sends;
    uint64_t unmatched_receives;
};

struct message_sums {
    const struct mpi_log *log;
    struct time_range range;
    enum traffic_grouping by;
    struct rows rows;
    const char **hosts; /* by rank; NULL for one that was not recorded */
    uint64_t messages;
    uint64_t counted;
    uint64_t one_sided;
    uint64_t bytes;
    uint64_t backwards; /* messages that seem to arrive before they were sent */
    uint64_t worst_backwards_ns;
};

static struct rank_traffic *find_traffic(struct message_sums *sums, int32_t sender, int32_t receiver,
                                         int32_t tag, const struct trace_comm *comm)
{
    uint32_t key = sums->by == BY_TAG                    ? (uint32_t)tag
                   : sums->by == BY_COMMUNICATOR && comm ? comm->index + 1
                                                         : 0;
    struct rank_traffic *traffic =
        rows_find(&sums->rows, (uint64_t)(uint32_t)sender << 32 | (uint32_t)receiver, key);
    traffic->sender = sender;
    traffic->receiver = receiver;
    traffic->tag = sums->by == BY_TAG ? tag : 0;
    traffic->comm = comm;
    return traffic;
}

static struct rank_traffic *traffic_of(struct message_sums *sums, const struct message_end *end)
{
    return find_traffic(sums, end->sender, end->receiver, end->tag,
                        end->comm == MPI_NONE ? NULL : sums->log->trace->comms->pdata[end->comm]);
}

static void add_messages(struct message_sums *sums, struct rank_traffic *traffic, uint64_t messages,
                         uint64_t bytes)
{
    traffic->messages += messages;
    traffic->bytes += bytes;
    traffic->most_bytes = MAX(traffic->most_bytes, bytes);
    sums->messages += messages;
    sums->bytes += bytes;
}

static const char **find_hosts(const struct trace *trace)
{
    const char **hosts = g_new0(const char *, trace->rank_count + 1);
    for (guint i = 0; i < trace->locations->len; i++) {
        const struct trace_location *location = trace->locations->pdata[i];
        if (location->event_count && (uint32_t)location->rank < trace->rank_count)
            hosts[location->rank] = location->host;
    }
    return hosts;
}

static const char *host_of(const struct message_sums *sums, int32_t rank)
{
    return (uint32_t)rank < sums->log->trace->rank_count ? sums->hosts[rank] : NULL;
}

static void count_unpaired(void *self, const struct unpaired_traffic *part)
{
    struct message_sums *sums = self;
    struct rank_traffic *traffic = find_traffic(sums, part->sender, part->receiver, part->tag, part->comm);
    traffic->sender_host = host_of(sums, part->sender);
    traffic->receiver_host = host_of(sums, part->receiver);
    add_messages(sums, traffic, part->messages, part->bytes);
    uint64_t counted = part->is_counted ? part->messages : 0;
    uint64_t one_sided = part->is_one_sided ? part->messages : 0;
    traffic->counted += counted;
    traffic->one_sided += one_sided;
    sums->counted += counted;
    sums->one_sided += one_sided;
}

static void count_send(struct message_sums *sums, const struct message_end *send)
{
    const struct mpi_log *log = sums->log;
    struct rank_traffic *traffic = traffic_of(sums, send);
    traffic->sender_host = mpi_log_location(log, send->posted_in)->host;
    add_messages(sums, traffic, 1, send->bytes);
    if (send->partner == MPI_NONE) {
        traffic->unmatched_sends += message_end_is_unmatched(send);
        return;
    }
    const struct message_end *receive = &g_array_index(log->receives, struct message_end, send->partner);
    uint64_t sent = mpi_log_call(log, send->posted_in)->enter;
    traffic->receiver_host = mpi_log_location(log, receive->posted_in)->host;
    traffic->paired++;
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
        if (!message_end_is_unmatched(receive) || !message_end_counts(log, receive, sums->range))
            continue;
        struct rank_traffic *traffic = traffic_of(sums, receive);
        traffic->receiver_host = mpi_log_location(log, receive->posted_in)->host;
        traffic->unmatched_receives++;
    }
}

static void count_unmatched_totals(struct message_sums *sums)
{
    const struct mpi_log *log = sums->log;
    for (guint i = 0; i < log->counted->len; i++) {
        const struct counted_run *run = &g_array_index(log->counted, struct counted_run, i);
        if (!run->unmatched || !counted_run_counts(run, sums->range))
            continue;
        const struct trace_comm *comm = log->trace->comms->pdata[run->comm];
        if (run->operation == MESSAGES_SENT)
            find_traffic(sums, run->rank, run->peer, run->tag, comm)->unmatched_sends += run->unmatched;
        else
            find_traffic(sums, run->peer, run->rank, run->tag, comm)->unmatched_receives += run->unmatched;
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
    for (size_t i = 0; i < KEY; i++)
        table_add_column(table, columns[i],
                         spans_hosts || !column_is_text(&columns[i]) ? columns[i].name : NULL);
    if (sums->by == BY_TAG)
        table_add_column(table, columns[KEY], columns[KEY].name);
    if (sums->by == BY_COMMUNICATOR) {
        table_add_column(table, (struct column){"communicator", COLUMN_TEXT}, "communicator");
        table->last_column = KEY;
    }
    table_add_column(table, columns[COUNTED], sums->counted ? columns[COUNTED].name : NULL);
    table_add_column(table, columns[ONE_SIDED], sums->one_sided ? columns[ONE_SIDED].name : NULL);
    g_ptr_array_sort(sums->rows.all, compare_traffic);
    for (guint i = 0; i < sums->rows.all->len; i++) {
        const struct rank_traffic *row = sums->rows.all->pdata[i];
        struct cell cells[COLUMN_COUNT] = {
            [SENDER] = if_known(row->sender),
            [RECEIVER] = if_known(row->receiver),
            [MESSAGES] = CELL_INTEGER(row->messages),
            [BYTES] = CELL_INTEGER(row->bytes),
            [MEAN_BYTES] = row->messages ? CELL_INTEGER(row->bytes / row->messages) : CELL_EMPTY,
            [MAX_BYTES] = row->messages && !row->counted ? CELL_INTEGER(row->most_bytes) : CELL_EMPTY,
            [MEAN_US] = row->paired ? CELL_REAL((double)row->transit_ns / NS_PER_US / (double)row->paired)
                                    : CELL_EMPTY,
            [UNMATCHED_SENDS] = CELL_INTEGER(row->unmatched_sends),
            [UNMATCHED_RECEIVES] = CELL_INTEGER(row->unmatched_receives),
            [SENDER_HOST] = row->sender_host ? CELL_TEXT(row->sender_host) : CELL_EMPTY,
            [RECEIVER_HOST] = row->receiver_host ? CELL_TEXT(row->receiver_host) : CELL_EMPTY,
            [KEY] = sums->by == BY_TAG ? if_known(row->tag)
                    : row->comm        ? CELL_TEXT(row->comm->name)
                                       : CELL_EMPTY,
        };
        cells[table->column_count - 2] = CELL_INTEGER(row->counted);
        cells[table->column_count - 1] = CELL_INTEGER(row->one_sided);
        table_add_row(table, cells);
    }
    table_sort(table, BYTES);
    return table;
}

static char *describe(const struct message_sums *sums, struct message_counts counts, const char *mode)
{
    if (sums->rows.all->len == 0 && sums->log->sends->len == 0 && sums->log->receives->len == 0)
        return g_strconcat("No point-to-point messages.",
                           !mode ? HINT_TO_RECORD(" Record them with ", "--mpi")
                           : g_str_equal(mode, "profile")
                               ? " With uprobes, --mpi=profile keeps only totals without peers."
                               : "",
                           NULL);
    g_autofree char *bytes = g_format_size_full(sums->bytes, G_FORMAT_SIZE_IEC_UNITS);
    GString *caption = g_string_new(NULL);
    g_string_printf(caption, "%" PRIu64 " message%s, %s", sums->messages, sums->messages == 1 ? "" : "s",
                    bytes);
    if (sums->one_sided)
        g_string_append_printf(caption, "; %" PRIu64 " one-sided", sums->one_sided);
    if (sums->counted)
        g_string_append_printf(caption, "; %" PRIu64 " only counted, without times", sums->counted);
    message_counts_describe(caption, counts);
    if (!counts.unmatched_sends && !counts.unmatched_receives && (counts.sends || !sums->counted))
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
                                .by = options->grouping,
                                .hosts = find_hosts(log->trace),
                                .rows = rows_new(sizeof(struct rank_traffic))};
    count_ends(&sums);
    count_unmatched_totals(&sums);
    struct table *table = NULL;
    if (unpaired_traffic_read(reader, options->range, count_unpaired, &sums, error)) {
        table = tabulate(&sums);
        table->caption = describe(&sums, counts, reader_property(reader, "BPFTRACE_OTF2::MPI"));
    }
    g_free((void *)sums.hosts);
    rows_clear(&sums.rows);
    mpi_log_free(log);
    return table;
}

const struct view messages_view = {.name = "messages", .compute = compute, .groupings = groupings};
