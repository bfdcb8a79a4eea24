#include "trace/metric_readings.h"

double metric_level_at(const struct trace_member *member, struct metric_reading before,
                       struct metric_reading after, uint64_t time)
{
    if (member->holds_since_last)
        return after.value;
    if (member->holds_until_next)
        return before.value;
    return before.value +
           (after.value - before.value) * (double)(time - before.time) / (double)(after.time - before.time);
}

double metric_change_between(const struct trace_member *member, struct metric_reading before,
                             struct metric_reading after)
{
    if (member->accumulates)
        return after.value - before.value;
    return member->holds_until_next ? before.value : after.value;
}

char *metric_scope_name(const struct reader *reader, const struct trace_metric *metric)
{
    int64_t pid = reader_number(reader, reader_attribute(reader, "pid"), TRACE_ABSENT);
    if (pid == TRACE_ABSENT || !g_str_equal(metric->scope, "[short processes]"))
        return g_strdup(metric->scope);
    return g_strdup_printf("[short process] (%" G_GINT64_FORMAT ")", pid);
}
