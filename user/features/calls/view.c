/* The view `calls`: how often each system call and probed function ran, and for how long. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/units.h"
#include "report/callers.h"
#include "report/filtered_durations.h"
#include "report/rows.h"
#include "trace/walker.h"

enum grouping {
    BY_FUNCTION,
    BY_CALLER,
    BY_PROCESS,
    BY_THREAD,
    BY_ERROR,
    BY_DURATION,
};

static const char *const groupings[] = {"function", "caller", "process", "thread", "error", "duration", NULL};

enum {
    FUNCTION,
    CALLS,
    TOTAL_S,
    MEAN_US,
    MIN_US,
    P50_US,
    P99_US,
    MAX_US,
    ERRORS,
    FILTERED,
    UNFINISHED,
    LOWER_BOUND_FROM_S,
    BINARY,
    GROUP, /* its name is the grouping's */
    COLUMN_COUNT,
};

static const struct column columns[GROUP] = {
    [FUNCTION] = {"function", COLUMN_TEXT},
    [CALLS] = {"calls", COLUMN_INTEGER},
    [TOTAL_S] = {"total_s", COLUMN_SECONDS},
    [MEAN_US] = {"mean_us", COLUMN_REAL},
    [MIN_US] = {"min_us", COLUMN_REAL},
    [P50_US] = {"p50_us", COLUMN_REAL},
    [P99_US] = {"p99_us", COLUMN_REAL},
    [MAX_US] = {"max_us", COLUMN_REAL},
    [ERRORS] = {"errors", COLUMN_INTEGER},
    [FILTERED] = {"filtered", COLUMN_INTEGER},
    [UNFINISHED] = {"unfinished", COLUMN_INTEGER},
    [LOWER_BOUND_FROM_S] = {"lower_bound_from_s", COLUMN_SECONDS},
    [BINARY] = {"binary", COLUMN_PATH},
};

static const struct column histogram_columns[] = {{"function", COLUMN_TEXT},
                                                  {"from_ns", COLUMN_INTEGER},
                                                  {"to_ns", COLUMN_INTEGER},
                                                  {"calls", COLUMN_INTEGER},
                                                  {"calls_pct", COLUMN_PERCENT}};

struct call_row {
    const struct trace_region *region;
    const char *group;
    uint64_t calls;
    uint64_t timed;
    uint64_t total_ns;
    uint64_t whole_ns; /* with the parts outside the range */
    uint64_t least_ns;
    uint64_t most_ns;
    uint64_t errors;
    uint64_t filtered;
    uint64_t unfinished;
    uint64_t buckets[DURATION_BUCKETS];
    struct distribution durations;
};

struct call_sums {
    const struct reader *reader;
    struct time_range range;
    enum grouping by;
    struct filtered_reader filtered;
    struct histogram_reader histograms;
    struct percentiles *percentiles;
    uint32_t error;
    uint32_t unfinished;
    uint32_t continues;
    uint32_t lasted;
    struct rows rows;
    GStringChunk *names;   /* each once, so that a name's address identifies it */
    const char *thread;    /* its process's or its own name; NULL outside a thread */
    uint64_t *detached_at; /* by region, plus one */
    bool has_detached;
};

static struct call_row *row_of(struct call_sums *sums, const struct trace_region *region, const char *group)
{
    group = sums->by == BY_PROCESS || sums->by == BY_THREAD ? sums->thread : group;
    struct call_row *row = rows_find(&sums->rows, (uintptr_t)group, region->index);
    row->region = region;
    row->group = group;
    return row;
}

static void add_times(struct call_row *row, uint64_t count, uint64_t least_ns, uint64_t most_ns)
{
    if (count == 0)
        return;
    row->least_ns = row->timed ? MIN(row->least_ns, least_ns) : least_ns;
    row->most_ns = MAX(row->most_ns, most_ns);
    row->timed += count;
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct call_sums *sums = self;
    const struct trace_thread *thread = &walker->thread;
    bool own = sums->by == BY_THREAD;
    g_autofree char *name = g_strdup_printf("%s (%" PRId64 ")", own ? thread->comm : thread->process_comm,
                                            own ? thread->tid : thread->pid);
    sums->thread = g_string_chunk_insert_const(sums->names, name);
}

static void on_thread_end(void *self, G_GNUC_UNUSED const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    ((struct call_sums *)self)->thread = NULL;
}

static const char *group_of_call(struct call_sums *sums, const struct trace_context *context, int64_t error)
{
    if (sums->by == BY_ERROR && error > 0) {
        const char *name = strerrorname_np((int)MIN(error, INT_MAX));
        /* The kernel's own, which a program sees as EINTR or not at all. */
        return name ? name : "ERESTART";
    }
    if (sums->by != BY_CALLER)
        return NULL;
    const struct trace_context *caller =
        g_str_equal(context->region->binary, "[syscalls]") ? context_own_code(context) : context->parent;
    return caller ? caller->region->name : NULL;
}

static void on_call_leave(void *self, const struct walker *walker, const struct walker_call *call)
{
    struct call_sums *sums = self;
    const struct trace_context *context = call->context;
    if (!walker->in_thread)
        return;
    /* A call from before the archive is entered late if its thread woke before the recorder had found it. */
    uint64_t lasted = (uint64_t)MAX(reader_number(sums->reader, sums->lasted, 0), 0);
    uint64_t begin = MIN(call->since, MAX(walker->time - MIN(lasted, walker->time), walker->thread_since));
    if (!time_range_touches(sums->range, begin, walker->time))
        return;
    int64_t error = reader_number(sums->reader, sums->error, 0);
    struct call_row *row = row_of(sums, context->region, group_of_call(sums, context, error));
    /* A recursive call lies within the time of the outermost one. */
    if (!call->is_recursive)
        row->total_ns += time_range_overlap(sums->range, begin, walker->time);
    /* A call that spans a rotation counts where it ends. */
    if (reader_number(sums->reader, sums->continues, 0) > 0 && walker->time < sums->range.to)
        return;
    uint64_t duration = MAX(walker->time - begin, lasted);
    row->calls++;
    row->whole_ns += duration;
    row->errors += error > 0;
    row->unfinished += reader_number(sums->reader, sums->unfinished, 0) > 0;
    row->buckets[duration_bucket(duration)]++;
    percentiles_add(sums->percentiles, &row->durations, (struct duration_bounds){duration, duration}, 1);
    add_times(row, 1, duration, duration);
}

static void note_detached(struct call_sums *sums, const struct trace_region *region, uint64_t time,
                          double calls_per_s)
{
    sums->detached_at[region->index] = time + 1;
    sums->has_detached = true;
    /* Its counted calls may all lie before a window or a slice, and a missing row would say that it has none.
     */
    if (calls_per_s > 0 && sums->by == BY_FUNCTION)
        row_of(sums, region, NULL);
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct call_sums *sums = self;
    struct filtered_calls calls;
    if (metric->member_count == 1 && g_str_equal(metric->members[0]->name, DETACHED_METRIC)) {
        const struct trace_region *region = reader_region(sums->reader, sums->filtered.region);
        if (region && walker->time < sums->range.to)
            note_detached(sums, region, walker->time, values[0]);
    }
    if (!filtered_read(&sums->filtered, walker->time, metric, values, &calls))
        return;
    bool unknown = (sums->by == BY_CALLER && !calls.context) || (sums->by == BY_ERROR && calls.errors);
    struct call_row *row = row_of(sums, calls.region,
                                  unknown         ? "[filtered]"
                                  : calls.context ? group_of_call(sums, calls.context, 0)
                                                  : NULL);
    row->calls += calls.count;
    row->filtered += calls.count;
    row->total_ns += calls.total_ns - calls.recursive_ns;
    row->whole_ns += calls.total_ns;
    row->errors += calls.errors;
    row->unfinished += calls.untimed;
    uint64_t timed =
        histogram_read(&sums->histograms, &calls, sums->percentiles, &row->durations, row->buckets);
    /* Release 0.1 left unfinished calls out of the least. */
    bool has_least = calls.least_ns || calls.untimed < calls.count;
    add_times(row, timed, has_least ? calls.least_ns : UINT64_MAX, calls.most_ns);
}

static struct cell microseconds(const struct call_row *row, double nanoseconds)
{
    return row->timed ? CELL_REAL(nanoseconds / NS_PER_US) : CELL_EMPTY;
}

static void add_totals(struct table *table, const struct call_row *row, uint64_t detached_at)
{
    const struct cell cells[COLUMN_COUNT] = {
        [FUNCTION] = CELL_TEXT(row->region->name),
        [CALLS] = CELL_INTEGER(row->calls),
        [TOTAL_S] = CELL_REAL((double)row->total_ns / NS_PER_S),
        [MEAN_US] = microseconds(row, (double)row->whole_ns / (double)MAX(row->timed, 1)),
        [MIN_US] = row->least_ns == UINT64_MAX ? CELL_EMPTY : microseconds(row, (double)row->least_ns),
        [P50_US] = percentile_cell(&row->durations, row->durations.median),
        [P99_US] = percentile_cell(&row->durations, row->durations.p99),
        [MAX_US] = microseconds(row, (double)row->most_ns),
        [ERRORS] = CELL_INTEGER(row->errors),
        [FILTERED] = CELL_INTEGER(row->filtered),
        [UNFINISHED] = CELL_INTEGER(row->unfinished),
        [LOWER_BOUND_FROM_S] = detached_at ? CELL_REAL((double)(detached_at - 1) / NS_PER_S) : CELL_EMPTY,
        [BINARY] = CELL_TEXT(row->region->binary),
        [GROUP] = row->group ? CELL_TEXT(row->group) : CELL_EMPTY,
    };
    table_add_row(table, cells);
}

static void add_histogram(struct table *table, const struct call_row *row)
{
    for (int i = 0; i < DURATION_BUCKETS; i++)
        if (row->buckets[i])
            table_add_row(table, (const struct cell[]){
                                     CELL_TEXT(row->region->name), CELL_INTEGER((UINT64_C(1) << i) / 2),
                                     i + 1 < DURATION_BUCKETS ? CELL_INTEGER(UINT64_C(1) << i) : CELL_EMPTY,
                                     CELL_INTEGER(row->buckets[i]),
                                     CELL_REAL(100 * (double)row->buckets[i] / (double)MAX(row->timed, 1))});
}

static int compare_rows(const void *one, const void *other)
{
    const struct call_row *first = *(const struct call_row *const *)one;
    const struct call_row *second = *(const struct call_row *const *)other;
    if (first->total_ns != second->total_ns)
        return first->total_ns > second->total_ns ? -1 : 1;
    return strcmp(first->region->name, second->region->name);
}

static struct table *tabulate(const struct call_sums *sums)
{
    bool histograms = sums->by == BY_DURATION;
    struct table *table = histograms ? table_new(histogram_columns, G_N_ELEMENTS(histogram_columns))
                                     : table_new(columns, GROUP);
    if (!histograms && sums->by != BY_FUNCTION)
        table_add_column(table, (struct column){groupings[sums->by], COLUMN_TEXT}, groupings[sums->by]);
    g_ptr_array_sort(sums->rows.all, compare_rows);
    struct call_row all = {0};
    bool knows_percentiles = true;
    for (guint i = 0; i < sums->rows.all->len; i++) {
        const struct call_row *row = sums->rows.all->pdata[i];
        if (histograms)
            add_histogram(table, row);
        else
            add_totals(table, row, sums->detached_at[row->region->index]);
        all.calls += row->calls;
        all.filtered += row->filtered;
        knows_percentiles &=
            percentile_is_known(row->durations.median) && percentile_is_known(row->durations.p99);
    }
    if (!histograms)
        table_hide_empty_columns(table, LOWER_BOUND_FROM_S);
    const char *remark =
        histograms || knows_percentiles
            ? ""
            : ". Where a percentile is empty, the archive's histogram is too coarse: see --by duration";
    if (all.calls == 0 && sums->has_detached)
        table->caption =
            g_strdup("The number of calls is unknown: their probes had been detached, to stay within "
                     "--max-overhead.");
    else if (sums->rows.all->len)
        table->caption = g_strdup_printf("%" PRIu64 " calls, of which %" PRIu64
                                         " were filtered: counted, but not on the timeline%s",
                                         all.calls, all.filtered, remark);
    else
        table->caption = g_strconcat(
            "No calls.", HINT_TO_RECORD(" Record them with ", "-s", "--posix-io", "--uprobe", "--kprobe"),
            NULL);
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct walker_visitor visitor = {.thread_begin = on_thread_begin,
                                                  .thread_end = on_thread_end,
                                                  .call_leave = on_call_leave,
                                                  .metric = on_metric};
    g_autoptr(GStringChunk) names = g_string_chunk_new(KIB);
    struct call_sums sums = {
        .reader = reader,
        .range = options->range,
        .by = options->grouping,
        .error = reader_attribute(reader, "errno"),
        .unfinished = reader_attribute(reader, "unfinished"),
        .continues = reader_attribute(reader, CONTINUES_ATTRIBUTE),
        .lasted = reader_attribute(reader, LASTED_ATTRIBUTE),
        .percentiles = percentiles_new(),
        .rows = rows_new(sizeof(struct call_row)),
        .names = names,
        .detached_at = g_new0(uint64_t, reader_trace(reader)->regions->len + 1),
    };
    filtered_reader_init(&sums.filtered, reader, options->range);
    histogram_reader_init(&sums.histograms, reader);
    struct table *table = walker_run(reader, options->range, &visitor, &sums, error) &&
                                  percentiles_finish(sums.percentiles, error)
                              ? tabulate(&sums)
                              : NULL;
    histogram_reader_clear(&sums.histograms);
    percentiles_free(sums.percentiles);
    rows_clear(&sums.rows);
    g_free(sums.detached_at);
    return table;
}

const struct view calls_view = {.name = "calls", .compute = compute, .groupings = groupings};
