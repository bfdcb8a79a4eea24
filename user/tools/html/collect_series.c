/* Metrics as series: each reading adds a piece that reaches back to the one before. */
#include <math.h>

#include "report/metric_spans.h"
#include "tools/html/collect_parts.h"
#include "trace/metric_readings.h"

struct series_follower {
    struct page_series *series;
    uint64_t era; /* of its last reading; 0 before the first */
    struct metric_reading last;
    double least; /* these two: of the readings at its series' `first_time` */
    double most;
};

struct series_collector {
    struct model *model;
    struct series_follower **followers; /* by metric, then by member */
    const struct walker *walker;
    uint64_t era;
    uint64_t era_start;
};

struct series_collector *series_collector_new(struct model *model)
{
    struct series_collector *collector = g_new(struct series_collector, 1);
    *collector = (struct series_collector){
        .model = model, .followers = g_new0(struct series_follower *, model->trace->metrics->len + 1)};
    return collector;
}

void series_collector_free(struct series_collector *collector)
{
    for (guint i = 0; i < collector->model->trace->metrics->len; i++)
        g_free(collector->followers[i]);
    g_free(collector->followers);
    g_free(collector);
}

void series_restart(struct series_collector *collector, const struct walker *walker)
{
    collector->walker = walker;
    collector->era++;
    collector->era_start = walker->time;
}

struct page_series *series_new_counter(struct model *model, const struct trace_location *location,
                                       const char *name, const char *unit)
{
    struct page_series *series = g_new(struct page_series, 1);
    *series = (struct page_series){.name = name,
                                   .description = "",
                                   .unit = unit,
                                   .location = location,
                                   .counts = true,
                                   .first_value = NAN,
                                   .lane = lane_new(model->pool, MERGE_BY_KEY)};
    g_ptr_array_add(model->series, series);
    return series;
}

static void add_piece(const struct model *model, struct lane *lane, uint64_t start, uint64_t end,
                      double amount)
{
    if (isfinite(amount) && time_range_touches(model->range, start, end) && (start < end || amount != 0))
        lane_add(lane, (struct piece){start, end, amount, 0, .count = 1});
}

static void add_level(struct model *model, struct page_series *series, const struct trace_member *member,
                      struct metric_reading before, struct metric_reading after)
{
    if (before.time == after.time)
        return;
    /* The fields of a thread's events are no level that moves between them. */
    double first = series->scope || member->holds_until_next
                       ? metric_level_at(member, before, after, before.time)
                       : after.value;
    double last = metric_level_at(member, before, after, after.time);
    add_piece(model, series->lane, before.time, after.time,
              (first + last) / 2 * (double)(after.time - before.time));
    if (first == last)
        return;
    if (!series->rises)
        series->rises = lane_new(model->pool, MERGE_BY_KEY);
    add_piece(model, series->rises, before.time, after.time, last - first);
}

static void note_first(struct series_follower *follower, struct metric_reading reading)
{
    struct page_series *series = follower->series;
    if (isnan(series->first_value)) {
        series->first_time = reading.time;
        follower->least = follower->most = reading.value;
    } else if (reading.time != series->first_time) {
        return;
    }
    follower->least = MIN(follower->least, reading.value);
    follower->most = MAX(follower->most, reading.value);
    series->first_value = series->counts ? 0 : (follower->least + follower->most) / 2;
}

static void follow(struct series_collector *collector, struct series_follower *follower,
                   const struct trace_member *member, struct metric_reading reading)
{
    struct model *model = collector->model;
    struct page_series *series = follower->series;
    bool continues = series->scope ? follower->era : follower->era == collector->era;
    if (continues && reading.time < follower->last.time)
        return;
    /* A thread's counters start from zero with it. */
    bool is_of_thread = !series->scope && member->accumulates;
    struct metric_reading before =
        continues ? follower->last : (struct metric_reading){collector->era_start, 0};
    if (is_of_thread)
        before.time = walker_growth_start(collector->walker, before.time);
    if (!series->counts && continues)
        add_level(model, series, member, before, reading);
    else if (continues || is_of_thread)
        add_piece(model, series->lane, before.time, reading.time,
                  metric_change_between(member, before, reading));
    else if (member->is_relative && !member->holds_until_next)
        add_piece(model, series->lane, reading.time, reading.time, reading.value);
    if (time_range_contains(model->range, reading.time))
        note_first(follower, reading);
    follower->era = collector->era;
    follower->last = reading;
}

static const char *keep_scope(struct model *model, const struct trace_metric *metric)
{
    g_autofree char *name = metric_scope_name(model->reader, metric);
    return g_string_chunk_insert_const(model->scopes, name);
}

void series_read(struct series_collector *collector, const struct trace_metric *metric, const double *values)
{
    const struct trace_location *location = collector->walker->location;
    uint64_t time = collector->walker->time;
    struct series_follower **followers = &collector->followers[metric->index];
    if (!*followers)
        *followers = g_new0(struct series_follower, metric->member_count + 1);
    for (uint32_t i = 0; i < metric->member_count; i++) {
        const struct trace_member *member = metric->members[i];
        struct series_follower *follower = &(*followers)[i];
        if (!isfinite(values[i]))
            continue;
        if (!follower->series || (!metric->scope && follower->series->location != location)) {
            follower->series = series_new_counter(collector->model, location, member->name, member->unit);
            follower->series->description = member->description;
            follower->series->scope = metric->scope ? keep_scope(collector->model, metric) : NULL;
            follower->series->counts = member_counts(member);
        }
        /* A tracepoint's hit has the value 1 each time: what varies is how often it comes. */
        if (!metric->scope && g_str_has_suffix(member->name, "::hit")) {
            follower->series->counts = true;
            add_piece(collector->model, follower->series->lane, time, time, 1);
        } else {
            follow(collector, follower, member, (struct metric_reading){time, values[i]});
        }
    }
}
