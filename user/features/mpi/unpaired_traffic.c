#include "features/mpi/unpaired_traffic.h"

#include "trace/message_totals.h"

struct traffic_scan {
    struct time_range range;
    void (*take)(void *self, const struct unpaired_traffic *traffic);
    void *self;
    struct message_totals_reader totals;
    const struct trace_location *location;
};

/* An atomic operation that fetches has a message each way. */
static void pass_on(const struct traffic_scan *scan, const struct message_totals *totals, bool is_counted)
{
    bool fetches = totals->operation == MESSAGES_GOT || totals->received_bytes;
    struct unpaired_traffic traffic = {.sender = scan->location->rank,
                                       .receiver = totals->world_peer,
                                       .tag = totals->operation == MESSAGES_SENT ? totals->tag : TRACE_ABSENT,
                                       .comm = totals->comm,
                                       .messages = totals->count,
                                       .bytes = totals->sent_bytes,
                                       .is_counted = is_counted,
                                       .is_one_sided = totals->operation != MESSAGES_SENT};
    if (!fetches || totals->sent_bytes)
        scan->take(scan->self, &traffic);
    if (!fetches)
        return;
    traffic.sender = totals->world_peer;
    traffic.receiver = scan->location->rank;
    traffic.bytes = totals->received_bytes;
    scan->take(scan->self, &traffic);
}

static void on_location(void *self, const struct trace_location *location)
{
    ((struct traffic_scan *)self)->location = location;
}

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    const struct traffic_scan *scan = self;
    struct message_totals totals;
    if (message_totals_read(&scan->totals, scan->location, time, metric, values, &totals) &&
        totals.operation != MESSAGES_RECEIVED && totals.operation != MESSAGES_COLLECTIVE &&
        time_range_contains(scan->range, totals.last))
        pass_on(scan, &totals, true);
}

static void on_mpi(void *self, uint64_t time, const struct trace_mpi *mpi)
{
    const struct traffic_scan *scan = self;
    bool transfers =
        mpi->kind == TRACE_MPI_PUT || mpi->kind == TRACE_MPI_GET || mpi->kind == TRACE_MPI_ATOMIC;
    if (transfers && time_range_contains(scan->range, time))
        pass_on(
            scan,
            &(struct message_totals){.operation = mpi->kind == TRACE_MPI_GET ? MESSAGES_GOT : MESSAGES_PUT,
                                     .comm = mpi->comm,
                                     .world_peer = mpi->world_peer,
                                     .count = 1,
                                     .sent_bytes = mpi->sent_bytes,
                                     .received_bytes = mpi->received_bytes},
            false);
}

bool unpaired_traffic_read(struct reader *reader, struct time_range range,
                           void (*take)(void *self, const struct unpaired_traffic *traffic), void *self,
                           GError **error)
{
    static const struct trace_visitor visitor = {
        .location_begin = on_location, .metric = on_metric, .mpi = on_mpi};
    struct traffic_scan scan = {.range = range, .take = take, .self = self};
    message_totals_reader_init(&scan.totals, reader);
    return reader_visit(reader, &visitor, &scan, error);
}
