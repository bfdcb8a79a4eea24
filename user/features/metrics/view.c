/* The view `metrics`: every polled value, whichever source or tool recorded it. */
#include "base/hints.h"
#include "base/units.h"
#include "report/metric_spans.h"

enum {
    METRIC,
    SCOPE,
    START_S,
    DURATION_S,
    READINGS,
    TOTAL,
    MEAN,
    LEAST,
    MOST,
    UNIT,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [METRIC] = {"metric", COLUMN_TEXT},
    [SCOPE] = {"scope", COLUMN_TEXT},
    [START_S] = {"start_s", COLUMN_SECONDS},
    [DURATION_S] = {"duration_s", COLUMN_SECONDS},
    [READINGS] = {"readings", COLUMN_INTEGER},
    [TOTAL] = {"total", COLUMN_REAL},
    [MEAN] = {"mean", COLUMN_REAL},
    [LEAST] = {"min", COLUMN_REAL},
    [MOST] = {"max", COLUMN_REAL},
    [UNIT] = {"unit", COLUMN_TEXT},
};

static void add_rows(struct table *table, const struct metric_history *history)
{
    const struct trace_member *member = history->member;
    for (guint i = 0; i < history->spans->len; i++) {
        const struct metric_span *span = &g_array_index(history->spans, struct metric_span, i);
        const struct cell row[COLUMN_COUNT] = {
            [METRIC] = CELL_TEXT(member->name),
            [SCOPE] = CELL_TEXT(history->scope),
            [START_S] = CELL_REAL((double)span->start / NS_PER_S),
            [DURATION_S] = CELL_REAL((double)span->covered_ns / NS_PER_S),
            [READINGS] = CELL_INTEGER(span->readings),
            [TOTAL] = member_counts(member) ? metric_cell(span->change) : CELL_EMPTY,
            [MEAN] = metric_cell(metric_span_mean(member, span)),
            [LEAST] = metric_cell(span->least),
            [MOST] = metric_cell(span->most),
            [UNIT] = CELL_TEXT(member->unit),
        };
        table_add_row(table, row);
    }
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    g_autoptr(GPtrArray) histories = metric_histories(reader, options, NULL, error);
    if (!histories)
        return NULL;
    struct table *table = table_new(columns, COLUMN_COUNT);
    for (guint i = 0; i < histories->len; i++)
        add_rows(table, histories->pdata[i]);
    table_sort(table, METRIC);
    metric_rows_by_time(table, START_S);
    table->caption =
        histories->len
            ? g_strdup_printf("%u series. Where there is a total, mean, min and max are per second.",
                              histories->len)
            : g_strconcat("No polled metrics.",
                          HINT_TO_RECORD(" Record with ", "-X", "-S", "--cpu-frequency", "--msr", "--sysstat",
                                         "a plugin"),
                          NULL);
    return table;
}

const struct view metrics_view = {
    .name = "metrics", .compute = compute, .traits = VIEW_BY_HOST, .has_intervals = true};
