#include "features/sysstat/stat_report.h"

#include <math.h>
#include <string.h>

#include "base/hints.h"
#include "base/message.h"

#define ALL_CPUS "all"
#define CPU_PREFIX "cpu "

struct stat_row {
    uint32_t number;
    const char *name;
    char *sort_key;
};

struct gathering {
    const struct stat_report *report;
    bool has_intervals;
    struct stat_follower follower;
    struct interval_sums sums;
    GPtrArray *rows;
    GHashTable *rows_by_name;
    uint64_t last_poll; /* well before the end if the recorder was killed */
};

static void free_row(void *row)
{
    g_free(((struct stat_row *)row)->sort_key);
    g_free(row);
}

/* A device that went and came back has several metrics, and one row. */
static uint32_t row_number(struct gathering *gathering, const char *name)
{
    struct stat_row *row = g_hash_table_lookup(gathering->rows_by_name, name);
    if (!row) {
        g_autofree char *valid = g_utf8_make_valid(name, -1);
        row = g_new(struct stat_row, 1);
        *row = (struct stat_row){gathering->rows->len, name,
                                 strcmp(name, ALL_CPUS) ? g_utf8_collate_key_for_filename(valid, -1)
                                                        : g_strdup("")};
        g_ptr_array_add(gathering->rows, row);
        g_hash_table_insert(gathering->rows_by_name, (char *)name, row);
    }
    return row->number;
}

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct gathering *gathering = self;
    const struct stat_table *table = gathering->report->table;
    struct stat_step step;
    const char *name = metric->scope;
    if (!name)
        return;
    gathering->last_poll = MAX(gathering->last_poll, time);
    if (!stat_follower_step(&gathering->follower, time, metric, values, &step) || step.is_first)
        return;
    if (table->scope == SERIES_OF_CPU) {
        stat_step_add(&step, table, &gathering->sums, row_number(gathering, ALL_CPUS));
        name += g_str_has_prefix(name, CPU_PREFIX) ? strlen(CPU_PREFIX) : 0;
    }
    stat_step_add(&step, table, &gathering->sums, row_number(gathering, name));
}

static double weight_of(const struct gathering *gathering, const struct sums *sums)
{
    return gathering->has_intervals ? 0 : fmax(stat_total(sums, gathering->report->weight), 0);
}

static int compare_sums(const void *one, const void *other, void *context)
{
    const struct gathering *gathering = context;
    const struct sums *first = *(const struct sums *const *)one;
    const struct sums *second = *(const struct sums *const *)other;
    if (first->interval != second->interval)
        return first->interval < second->interval ? -1 : 1;
    if (weight_of(gathering, first) != weight_of(gathering, second))
        return weight_of(gathering, first) > weight_of(gathering, second) ? -1 : 1;
    struct stat_row *const *rows = (struct stat_row **)gathering->rows->pdata;
    return strcmp(rows[first->row]->sort_key, rows[second->row]->sort_key);
}

static struct table *make_table(struct gathering *gathering, const struct trace *trace)
{
    const struct stat_report *report = gathering->report;
    struct table *table = table_new(NULL, 0);
    interval_add_columns(table, gathering->has_intervals);
    if (report->subject)
        table_add_column(table, (struct column){report->subject, COLUMN_TEXT}, report->subject);
    size_t first_figure = table->column_count;
    stat_add_columns(table, report->columns);

    g_ptr_array_sort_with_data(gathering->sums.all, compare_sums, gathering);
    for (guint i = 0; i < gathering->sums.all->len; i++) {
        const struct sums *sums = gathering->sums.all->pdata[i];
        struct time_range range = interval_sums_range(&gathering->sums, sums->interval);
        range.to = MIN(range.to, gathering->last_poll);
        struct cell cells[INTERVAL_COLUMNS + 1 + STAT_COLUMNS_MAX];
        interval_fill_cells(cells, trace, range);
        cells[INTERVAL_COLUMNS] = CELL_TEXT(((struct stat_row *)gathering->rows->pdata[sums->row])->name);
        stat_fill_cells(cells + first_figure, report->columns, sums, time_range_seconds(range));
        table_add_row(table, cells);
    }
    table_hide_empty_columns(table, first_figure);
    g_autofree char *when = interval_describe(trace, gathering->sums.range);
    table->caption = g_strdup_printf("%s over %s", report->title, when);
    g_autofree char *option = g_strconcat("--sysstat=", sysstat_group_names[report->table->group], NULL);
    if (gathering->rows->len == 0)
        message_notice("this archive has no such statistics%s.%s",
                       report->table->hides_unused ? ", or no device was ever used" : "",
                       HINT_TO_RECORD("\nRecord them with ", option));
    return table;
}

struct table *stat_report_compute(const struct stat_report *reports, struct reader *reader,
                                  const struct view_options *options, GError **error)
{
    static const struct trace_visitor visitor = {.metric = on_metric};
    const struct stat_report *report = &reports[options->grouping];
    const struct trace *trace = reader_trace(reader);
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(free_row);
    g_autoptr(GHashTable) rows_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    struct gathering gathering = {
        .report = report, .has_intervals = options->interval_ns, .rows = rows, .rows_by_name = rows_by_name};
    stat_follower_init(&gathering.follower, report->table, trace);
    interval_sums_init(&gathering.sums, trace, options, report->table->member_count);
    bool gathered = interval_sums_check(&gathering.sums, error) &&
                    reader_visit(reader, &visitor, &gathering, error) &&
                    interval_sums_check(&gathering.sums, error);
    struct table *table = gathered ? make_table(&gathering, trace) : NULL;
    interval_sums_clear(&gathering.sums);
    stat_follower_clear(&gathering.follower);
    return table;
}
