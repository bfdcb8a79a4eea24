/* What each metric with a scope of its own did in each interval, whatever its mode. */
#pragma once

#include "report/view.h"

/* Between two readings a counter is taken to have grown evenly. */
struct metric_span {
    uint64_t start;
    uint64_t covered_ns; /* by readings on both sides */
    uint64_t readings;
    double change;   /* of a counter, or the sum of relative values */
    double integral; /* of a level, over seconds */
    double least;    /* these two: of a level, or of a counter's rate; NAN when unknown */
    double most;
};

struct metric_history {
    const struct trace_member *member;
    char *scope;
    GArray *spans; /* in order; never empty */
};

static inline bool member_counts(const struct trace_member *member)
{
    return member->accumulates || member->is_relative;
}

typedef bool (*member_filter)(const struct trace_member *member);

/* Of metric_history, in the order of the definitions. `filter` may be NULL. NULL on failure. */
GPtrArray *metric_histories(struct reader *reader, const struct view_options *options, member_filter filter,
                            GError **error);

/* A level's mean over time, or a counter's rate per second. NAN when unknown. */
double metric_span_mean(const struct trace_member *member, const struct metric_span *span);

/* Empty unless the value is finite. */
struct cell metric_cell(double value);

/* Makes a table's rows go by time, keeping their order within an interval. */
void metric_rows_by_time(struct table *table, size_t column);
