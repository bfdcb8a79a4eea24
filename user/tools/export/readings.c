#include "tools/export/readings.h"

#include <math.h>

#include "base/units.h"
#include "report/metric_spans.h"
#include "trace/metric_readings.h"

struct last_reading {
    const struct trace_metric *metric; /* NULL before the track's first */
    const struct trace_member *member;
    const char *scope;
    uint64_t time;
    double value;
};

struct readings {
    const struct reader *reader;
    struct time_range range;
    void (*emit)(void *self, const struct value_stretch *stretch);
    void *self;
    GPtrArray *by_metric; /* arrays, by member */
    GPtrArray *of_track;
    GStringChunk *scopes;
};

struct readings *readings_new(const struct reader *reader, struct time_range range,
                              void (*emit)(void *self, const struct value_stretch *stretch), void *self)
{
    struct readings *readings = g_new(struct readings, 1);
    *readings = (struct readings){reader,
                                  range,
                                  emit,
                                  self,
                                  g_ptr_array_new_with_free_func(g_free),
                                  g_ptr_array_new(),
                                  g_string_chunk_new(KIB)};
    g_ptr_array_set_size(readings->by_metric, (int)reader_trace(reader)->metrics->len);
    return readings;
}

void readings_free(struct readings *readings)
{
    g_ptr_array_unref(readings->by_metric);
    g_ptr_array_unref(readings->of_track);
    g_string_chunk_free(readings->scopes);
    g_free(readings);
}

static void emit_within(const struct readings *readings, const struct last_reading *series, uint64_t from,
                        uint64_t to, double value)
{
    uint64_t inside = time_range_overlap(readings->range, from, to);
    if (from == to ? !time_range_contains(readings->range, from) : inside == 0)
        return;
    if (member_counts(series->member) && inside < to - from)
        value *= (double)inside / (double)(to - from);
    from = MAX(from, readings->range.from);
    if (isfinite(value))
        readings->emit(readings->self,
                       &(struct value_stretch){
                           series->metric, series->member, series->scope, {from, from + inside}, value});
}

static bool looks_back(const struct trace_member *member)
{
    return member->accumulates || member->holds_since_last ||
           (member->is_relative && !member->holds_until_next);
}

void readings_add(struct readings *readings, uint64_t track_start, const struct walker *walker,
                  const struct trace_metric *metric, const double *values)
{
    uint64_t time = walker->time;
    void **known = &readings->by_metric->pdata[metric->index];
    if (!*known)
        *known = g_new0(struct last_reading, metric->member_count + 1);
    for (uint32_t i = 0; i < metric->member_count; i++) {
        const struct trace_member *member = metric->members[i];
        struct last_reading *last = (struct last_reading *)*known + i;
        if (!isfinite(values[i]))
            continue;
        if (!last->metric) {
            bool starts_at_zero = member->accumulates && !metric->scope;
            g_autofree char *scope = metric->scope ? metric_scope_name(readings->reader, metric) : NULL;
            *last = (struct last_reading){
                metric, member, scope ? g_string_chunk_insert_const(readings->scopes, scope) : NULL,
                starts_at_zero ? track_start : time, starts_at_zero ? 0 : values[i]};
            g_ptr_array_add(readings->of_track, last);
        }
        uint64_t start =
            member->accumulates && !metric->scope ? walker_growth_start(walker, last->time) : last->time;
        if (start > last->time)
            emit_within(readings, last, last->time, start, 0);
        last->time = start;
        double value = member->accumulates  ? values[i] - last->value
                       : looks_back(member) ? values[i]
                                            : last->value;
        if (last->time < time || (member_counts(member) && looks_back(member) && value != 0))
            emit_within(readings, last, last->time, time, value);
        last->time = time;
        last->value = values[i];
    }
}

void readings_end_track(struct readings *readings, uint64_t time)
{
    for (guint i = 0; i < readings->of_track->len; i++) {
        struct last_reading *last = readings->of_track->pdata[i];
        if (member_counts(last->member))
            emit_within(readings, last, last->time, last->time, 0);
        else
            emit_within(readings, last, last->time, looks_back(last->member) ? last->time : time,
                        last->value);
        last->metric = NULL;
    }
    g_ptr_array_set_size(readings->of_track, 0);
}

char *stretch_name(const struct value_stretch *stretch)
{
    const char *scope = stretch->scope;
    return scope ? g_strconcat(scope, ": ", stretch->member->name, NULL) : g_strdup(stretch->member->name);
}
