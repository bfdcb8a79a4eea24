/* What a metric did between two of its readings. The views, the HTML report and the exports all go by this.
 */
#pragma once

#include "trace/reader.h"

struct metric_reading {
    uint64_t time;
    double value;
};

/* Of a level, at a time between two readings that are apart. */
double metric_level_at(const struct trace_member *member, struct metric_reading before,
                       struct metric_reading after, uint64_t time);

/* Of a counter. */
double metric_change_between(const struct trace_member *member, struct metric_reading before,
                             struct metric_reading after);

/* From a visitor's `metric`, for one with a scope. Processes that share a scope get their pids. Free it. */
char *metric_scope_name(const struct reader *reader, const struct trace_metric *metric);
