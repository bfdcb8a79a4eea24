#include "report/filtered.h"

#include "base/units.h"
#include "format/mpi_names.h"

void filtered_reader_init(struct filtered_reader *filtered, const struct reader *reader,
                          struct time_range range)
{
    *filtered = (struct filtered_reader){
        .reader = reader,
        .range = range,
        .region = reader_attribute(reader, "region"),
        .context = reader_attribute(reader, CONTEXT_ATTRIBUTE),
        .comm = reader_attribute(reader, COMM_ATTRIBUTE),
        .age = reader_attribute(reader, "age"),
        .recursive = reader_attribute(reader, RECURSIVE_ATTRIBUTE),
        .errors = reader_attribute(reader, "errors"),
        .untimed = reader_attribute(reader, "untimed"),
        .least = reader_attribute(reader, "min"),
        .most = reader_attribute(reader, "max"),
        .bytes = reader_attribute(reader, "bytes"),
        .operation = reader_attribute(reader, "operation"),
        .source = reader_attribute(reader, "source"),
        .destination = reader_attribute(reader, "destination"),
    };
}

static uint64_t number(const struct filtered_reader *filtered, uint32_t attribute)
{
    int64_t value = reader_number(filtered->reader, attribute, 0);
    return (uint64_t)MAX(value, 0);
}

static uint64_t whole(double value)
{
    return value > 0 ? (uint64_t)MIN(value + 0.5, 0x1p62) : 0;
}

bool filtered_read(const struct filtered_reader *filtered, uint64_t time, const struct trace_metric *metric,
                   const double *values, struct filtered_calls *calls)
{
    if (metric->member_count != 2 || !g_str_equal(metric->members[0]->name, FILTERED_CALLS))
        return false;
    *calls = (struct filtered_calls){
        .region = reader_region(filtered->reader, filtered->region),
        .context = reader_context(filtered->reader, filtered->context),
        .comm = reader_comm(filtered->reader, filtered->comm),
        .count = whole(values[0]),
        .total_ns = whole(values[1] * NS_PER_S),
        .errors = number(filtered, filtered->errors),
        .untimed = number(filtered, filtered->untimed),
        .least_ns = number(filtered, filtered->least),
        .most_ns = number(filtered, filtered->most),
        .bytes = number(filtered, filtered->bytes),
        .operation = reader_text(filtered->reader, filtered->operation),
        .source = reader_handle(filtered->reader, filtered->source),
        .destination = reader_handle(filtered->reader, filtered->destination),
    };
    calls->recursive_ns = MIN(number(filtered, filtered->recursive), calls->total_ns);
    uint64_t age = number(filtered, filtered->age);
    return calls->region && time_range_contains(filtered->range, time - MIN(time, age));
}
