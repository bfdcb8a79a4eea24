#include "trace/message_totals.h"

#include "format/call_names.h"
#include "format/mpi_names.h"

enum {
    MEMBER_COUNT,
    MEMBER_SENT,
    MEMBER_RECEIVED,
    MEMBERS,
};

static const char *const operation_names[MESSAGE_OPERATIONS] = {
    [MESSAGES_SENT] = "send", [MESSAGES_RECEIVED] = "receive", [MESSAGES_COLLECTIVE] = "collective",
    [MESSAGES_PUT] = "put",   [MESSAGES_GOT] = "get",          [MESSAGES_ACCUMULATED] = "accumulate",
};

void message_totals_reader_init(struct message_totals_reader *keys, const struct reader *reader)
{
    *keys = (struct message_totals_reader){
        .reader = reader,
        .region = reader_attribute(reader, "region"),
        .context = reader_attribute(reader, CONTEXT_ATTRIBUTE),
        .comm = reader_attribute(reader, COMM_ATTRIBUTE),
        .operation = reader_attribute(reader, "operation"),
        .peer = reader_attribute(reader, "peer"),
        .tag = reader_attribute(reader, "tag"),
        .bits = reader_attribute(reader, "bits"),
        .age = reader_attribute(reader, "age"),
        .since = reader_attribute(reader, "since"),
    };
}

bool metric_is_message_totals(const struct trace_metric *metric)
{
    return metric->member_count == MEMBERS && g_str_equal(metric->members[0]->name, FILTERED_MESSAGES);
}

static uint64_t whole(double value)
{
    return value > 0 ? (uint64_t)MIN(value + 0.5, 0x1p62) : 0;
}

static int32_t number_up_to(const struct reader *reader, uint32_t attribute, int32_t most)
{
    int64_t number = reader_number(reader, attribute, TRACE_ABSENT);
    return number >= 0 && number <= most ? (int32_t)number : TRACE_ABSENT;
}

static uint64_t time_before(const struct reader *reader, uint32_t attribute, uint64_t time)
{
    int64_t age = reader_number(reader, attribute, 0);
    return time - MIN(time, (uint64_t)MAX(age, 0));
}

bool message_totals_read(const struct message_totals_reader *keys, const struct trace_location *location,
                         uint64_t time, const struct trace_metric *metric, const double *values,
                         struct message_totals *totals)
{
    if (!metric_is_message_totals(metric))
        return false;
    const struct reader *reader = keys->reader;
    *totals = (struct message_totals){
        .region = reader_region(reader, keys->region),
        .context = reader_context(reader, keys->context),
        .comm = reader_comm(reader, keys->comm),
        .world_peer = TRACE_ABSENT,
        .tag = number_up_to(reader, keys->tag, INT32_MAX),
        .bits = number_up_to(reader, keys->bits, 64),
        .count = whole(values[MEMBER_COUNT]),
        .sent_bytes = whole(values[MEMBER_SENT]),
        .received_bytes = whole(values[MEMBER_RECEIVED]),
        .since = time_before(reader, keys->since, time),
        .last = time_before(reader, keys->age, time),
    };
    int64_t peer = reader_number(reader, keys->peer, TRACE_ABSENT);
    if (totals->comm && peer >= 0 && peer <= UINT32_MAX)
        totals->world_peer =
            trace_world_rank(reader_trace(reader), totals->comm, location->rank, (uint32_t)peer);
    const char *name = reader_text(reader, keys->operation);
    while (totals->operation < MESSAGE_OPERATIONS && g_strcmp0(name, operation_names[totals->operation]) != 0)
        totals->operation++;
    return totals->region && totals->operation < MESSAGE_OPERATIONS;
}
