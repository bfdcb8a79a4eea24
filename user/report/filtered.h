/* The calls that an archive only counts: the events of its metrics filtered::calls and filtered::time. */
#pragma once

#include "format/call_names.h"
#include "report/view.h"

struct filtered_calls {
    const struct trace_region *region;
    const struct trace_context *context; /* where they were made; this and the next may be NULL */
    const struct trace_comm *comm;
    uint64_t count;
    uint64_t total_ns;
    uint64_t recursive_ns; /* the part of that inside other calls of the region */
    uint64_t errors;
    uint64_t untimed;
    uint64_t least_ns;
    uint64_t most_ns;
    uint64_t bytes;
    const char *operation; /* NULL unless they are I/O */
    const struct trace_handle *source;
    const struct trace_handle *destination;
};

struct filtered_reader {
    const struct reader *reader;
    struct time_range range;
    uint32_t region, age, errors, untimed, least, most, bytes, operation, source, destination, recursive,
        context, comm;
};

void filtered_reader_init(struct filtered_reader *filtered, const struct reader *reader,
                          struct time_range range);

/* From a visitor's `metric`. False for another metric, or for calls outside the range. */
bool filtered_read(const struct filtered_reader *filtered, uint64_t time, const struct trace_metric *metric,
                   const double *values, struct filtered_calls *calls);
