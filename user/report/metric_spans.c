#include "report/metric_spans.h"

#include <math.h>

#include "base/message.h"
#include "base/units.h"
#include "trace/metric_readings.h"

/* Counters move in steps, so a rate over less time is noise. */
#define SHORTEST_RATE_SPAN (10 * NS_PER_MS)

enum {
    SPANS_MAX = 5000000
};

struct metric_follower {
    struct metric_history history; /* first, because the caller frees it as one */
    bool has_reading;
    struct metric_reading last;
};

struct metric_scan {
    const struct reader *reader;
    const struct view_options *options;
    member_filter filter;
    GPtrArray **followers; /* by metric, then by member */
    size_t span_count;
};

static struct metric_span *span_at(struct metric_scan *scan, struct metric_follower *follower, uint64_t time)
{
    const struct view_options *options = scan->options;
    uint64_t start = options->range.from;
    if (options->interval_ns)
        start = time - (time - start) % options->interval_ns;
    GArray *spans = follower->history.spans;
    if (spans->len == 0 || g_array_index(spans, struct metric_span, spans->len - 1).start < start) {
        g_array_append_val(spans, ((struct metric_span){.start = start, .least = NAN, .most = NAN}));
        scan->span_count++;
    }
    return &g_array_index(spans, struct metric_span, spans->len - 1);
}

static void note_extreme(struct metric_span *span, double value)
{
    span->least = fmin(span->least, value);
    span->most = fmax(span->most, value);
}

static void spread(struct metric_scan *scan, struct metric_follower *follower, struct metric_reading before,
                   struct metric_reading after)
{
    const struct trace_member *member = follower->history.member;
    const struct view_options *options = scan->options;
    uint64_t length = after.time - before.time;
    uint64_t end = MIN(after.time, options->range.to);
    for (uint64_t from = MAX(before.time, options->range.from), to;
         from < end && scan->span_count <= SPANS_MAX; from = to) {
        struct metric_span *span = span_at(scan, follower, from);
        to = options->interval_ns ? MIN(end, span->start + options->interval_ns) : end;
        span->covered_ns += to - from;
        if (member_counts(member)) {
            double change = metric_change_between(member, before, after);
            span->change += change * (double)(to - from) / (double)length;
            if (length >= SHORTEST_RATE_SPAN)
                note_extreme(span, change * NS_PER_S / (double)length);
        } else {
            double first = metric_level_at(member, before, after, from);
            double last = metric_level_at(member, before, after, to);
            span->integral += (first + last) / 2 * (double)(to - from) / NS_PER_S;
            note_extreme(span, first);
            note_extreme(span, last);
        }
    }
}

static void follow(struct metric_scan *scan, struct metric_follower *follower, struct metric_reading reading)
{
    const struct trace_member *member = follower->history.member;
    if (!isfinite(reading.value) || (follower->has_reading && reading.time < follower->last.time))
        return;
    bool is_apart = follower->has_reading && reading.time > follower->last.time;
    if (is_apart)
        spread(scan, follower, follower->last, reading);
    if (time_range_contains(scan->options->range, reading.time)) {
        struct metric_span *span = span_at(scan, follower, reading.time);
        span->readings++;
        if (!member_counts(member))
            note_extreme(span, reading.value);
        else if (follower->has_reading && !is_apart)
            span->change += metric_change_between(member, follower->last, reading);
        else if (!follower->has_reading && member->is_relative && !member->holds_until_next)
            span->change += reading.value;
    }
    follower->has_reading = true;
    follower->last = reading;
}

static void free_history(void *pointer)
{
    struct metric_history *history = pointer;
    g_array_unref(history->spans);
    g_free(history->scope);
    g_free(history);
}

static GPtrArray *start_following(const struct metric_scan *scan, const struct trace_metric *metric)
{
    GPtrArray *followers = g_ptr_array_new();
    for (uint32_t i = 0; i < metric->member_count; i++) {
        struct metric_follower *follower = NULL;
        if (!scan->filter || scan->filter(metric->members[i])) {
            follower = g_new0(struct metric_follower, 1);
            follower->history =
                (struct metric_history){metric->members[i], metric_scope_name(scan->reader, metric),
                                        g_array_new(FALSE, FALSE, sizeof(struct metric_span))};
        }
        g_ptr_array_add(followers, follower);
    }
    return followers;
}

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct metric_scan *scan = self;
    if (!metric->scope || scan->span_count > SPANS_MAX)
        return;
    GPtrArray **followers = &scan->followers[metric->index];
    if (!*followers)
        *followers = start_following(scan, metric);
    for (uint32_t i = 0; i < metric->member_count; i++)
        if ((*followers)->pdata[i])
            follow(scan, (*followers)->pdata[i], (struct metric_reading){time, values[i]});
}

GPtrArray *metric_histories(struct reader *reader, const struct view_options *options, member_filter filter,
                            GError **error)
{
    guint count = reader_trace(reader)->metrics->len;
    struct metric_scan scan = {reader, options, filter, g_new0(GPtrArray *, count + 1), 0};
    bool is_read =
        reader_visit(reader, &(struct trace_visitor){.metric = on_metric}, &scan, error) &&
        (scan.span_count <= SPANS_MAX ||
         fail(error, "that would be more than %d rows.\nLengthen --interval, or use --from and --to.",
              SPANS_MAX));
    GPtrArray *histories = g_ptr_array_new_with_free_func(free_history);
    for (guint i = 0; i < count; i++) {
        g_autoptr(GPtrArray) followers = scan.followers[i];
        for (guint k = 0; followers && k < followers->len; k++) {
            struct metric_history *history = followers->pdata[k];
            if (history && history->spans->len)
                g_ptr_array_add(histories, history);
            else if (history)
                free_history(history);
        }
    }
    g_free(scan.followers);
    if (!is_read)
        g_clear_pointer(&histories, g_ptr_array_unref);
    return histories;
}

double metric_span_mean(const struct trace_member *member, const struct metric_span *span)
{
    if (span->covered_ns == 0)
        return member_counts(member) ? NAN : (span->least + span->most) / 2;
    return (member_counts(member) ? span->change : span->integral) * NS_PER_S / (double)span->covered_ns;
}

struct cell metric_cell(double value)
{
    return isfinite(value) ? CELL_REAL(value) : CELL_EMPTY;
}

static int compare_starts(const void *one, const void *other, void *column)
{
    double first = (*(const struct cell *const *)one)[GPOINTER_TO_SIZE(column)].real;
    double second = (*(const struct cell *const *)other)[GPOINTER_TO_SIZE(column)].real;
    return (first > second) - (first < second);
}

void metric_rows_by_time(struct table *table, size_t column)
{
    g_ptr_array_sort_with_data(table->rows, compare_starts, GSIZE_TO_POINTER(column));
}
