/* The view `processes`: each one's lifetime, how its threads spent it, and what --sysstat saw it use. */
#include <math.h>

#include "base/units.h"
#include "features/sysstat/process_usage.h"
#include "report/profile.h"
#include "trace/walker.h"

enum {
    PID,
    COMMAND,
    CPU_S,
    START_S,
    LIFETIME_S,
    THREADS,
    RUNNABLE_S,
    SLEEPING_S,
    BLOCKED_S,
    EXIT_STATUS,
    CONTAINER,
    RANK,
    HOST,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [PID] = {"pid", COLUMN_INTEGER},
    [COMMAND] = {"command", COLUMN_TEXT},
    [CPU_S] = {"cpu_s", COLUMN_SECONDS},
    [START_S] = {"start_s", COLUMN_SECONDS},
    [LIFETIME_S] = {"lifetime_s", COLUMN_SECONDS},
    [THREADS] = {"threads", COLUMN_INTEGER},
    [RUNNABLE_S] = {"runnable_s", COLUMN_SECONDS},
    [SLEEPING_S] = {"sleeping_s", COLUMN_SECONDS},
    [BLOCKED_S] = {"blocked_s", COLUMN_SECONDS},
    [EXIT_STATUS] = {"exit_status", COLUMN_INTEGER},
    [CONTAINER] = {"container", COLUMN_TEXT},
    [RANK] = {"rank", COLUMN_INTEGER},
    [HOST] = {"host", COLUMN_TEXT},
};

/* What is summed for intervals, besides the usage. */
enum {
    IN_STATE = USAGE_VIEW_MEMBERS, /* plus the state */
    SAMPLED = IN_STATE + THREAD_STATE_COUNT,
    MEMBER_COUNT,
};

struct process_row {
    uint64_t number;
    uint32_t row;
    int64_t pid;
    const char *command;
    const char *container;
    const struct trace_location *location;
    uint64_t start;
    uint64_t end;
    uint64_t threads_in_range;
    uint64_t spent_ns[THREAD_STATE_COUNT];
    bool estimated; /* the running time of some thread, from its samples */
    bool has_living_thread;
    int exit_status;
    uint64_t exit_time;
};

struct process_sums {
    const struct trace *trace;
    struct time_range range;
    GPtrArray *processes;
    GHashTable *by_number;
    struct process_row *current;
    double thread_sampled_s;
    bool some_estimated;

    bool has_intervals;
    struct reader *reader;
    uint32_t process_attribute;
    struct process_usage usage;
    struct interval_sums sums;
};

static void on_stay(void *self, G_GNUC_UNUSED const struct walker *walker, const struct stay *stay)
{
    struct process_sums *totals = self;
    if (totals->current && stay->state != THREAD_SLEEPING)
        interval_sums_add_amount(&totals->sums, totals->current->row, IN_STATE + stay->state, stay->span,
                                 stay->seconds);
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct process_sums *totals = self;
    const struct trace_thread *thread = &walker->thread;
    if (thread->is_aside)
        return;
    struct process_row *process = g_hash_table_lookup(totals->by_number, &thread->process);
    if (!process) {
        process = g_new(struct process_row, 1);
        *process = (struct process_row){.number = thread->process,
                                        .row = totals->processes->len,
                                        .pid = thread->pid,
                                        .command = thread->process_comm,
                                        .location = walker->location,
                                        .start = walker->time};
        g_ptr_array_add(totals->processes, process);
        g_hash_table_insert(totals->by_number, &process->number, process);
    }
    process->container = thread->container;
    process->start = MIN(process->start, walker->time);
    totals->current = process;
    totals->thread_sampled_s = 0;
}

/* A thread that merely returns has status 0, whatever its process ends with; so the last other one counts. */
static void note_exit(struct process_row *process, uint64_t time, int exit_status)
{
    process->end = MAX(process->end, time);
    if (exit_status == TRACE_ABSENT) {
        process->has_living_thread = true;
    } else if (exit_status != 0 && time >= process->exit_time) {
        process->exit_status = exit_status;
        process->exit_time = time;
    }
}

static void on_thread_end(void *self, const struct walker *walker, const struct trace_thread_end *end)
{
    struct process_sums *totals = self;
    struct process_row *process = totals->current;
    if (!process)
        return;
    note_exit(process, walker->time, end->exit_status);
    bool in_range = time_range_touches(totals->range, walker->thread_since, walker->time);
    uint64_t running_ns = walker->spent_ns[THREAD_RUNNING];
    if (walker_cpu_time_applies(walker, end)) {
        running_ns = (uint64_t)end->cpu_ns;
    } else if (totals->trace->lacks_scheduling && in_range) {
        running_ns = (uint64_t)MIN(totals->thread_sampled_s * NS_PER_S, 0x1p62);
        process->estimated = true;
    }
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        process->spent_ns[state] += state == THREAD_RUNNING ? running_ns : walker->spent_ns[state];
    process->threads_in_range += walker->is_aggregate
                                     ? MAX(walker->folded_threads, in_range && !process->threads_in_range)
                                     : in_range && !(walker->thread.resumes && process->threads_in_range);
    totals->current = NULL;
}

static void on_sample(void *self, const struct walker *walker,
                      const struct trace_context *context G_GNUC_UNUSED,
                      const struct trace_generator *generator, double weight)
{
    struct process_sums *totals = self;
    if (!generator->counts_time)
        return;
    totals->thread_sampled_s += weight;
    if (totals->has_intervals && totals->trace->lacks_scheduling && totals->current)
        interval_sums_add_amount(&totals->sums, totals->current->row, SAMPLED,
                                 (struct time_range){walker->time, walker->time + 1}, weight);
}

/* Their locations follow those of the threads. */
static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct process_sums *totals = self;
    struct stat_step step;
    if (!process_usage_step(&totals->usage, walker->time, metric, values, &step))
        return;
    int64_t number = reader_number(totals->reader, totals->process_attribute, TRACE_ABSENT);
    const struct process_row *process = g_hash_table_lookup(totals->by_number, &number);
    if (process)
        process_usage_add(&step, process->start, &totals->sums, process->row);
}

static struct cell seconds(uint64_t nanoseconds)
{
    return CELL_REAL((double)nanoseconds / NS_PER_S);
}

static struct cell waited(const struct trace *trace, const struct process_row *process,
                          enum thread_state state)
{
    bool is_known = !trace->lacks_scheduling && process->location->cpu == TRACE_ABSENT &&
                    (state == THREAD_SLEEPING || !trace->lacks_wait_kinds);
    return is_known ? seconds(process->spent_ns[state]) : CELL_EMPTY;
}

static char *describe(const struct process_sums *totals, uint64_t running_ns, guint count)
{
    const char *noun = count == 1 ? "process" : "processes";
    if (totals->some_estimated && !profile_knows_time(totals->trace))
        return g_strdup_printf("%u %s. Where cpu_s is empty, " NO_CPU_TIME, count, noun);
    return g_strdup_printf("%.3f s of CPU time in %u %s%s", seconds(running_ns).real, count, noun,
                           totals->some_estimated ? ", in part from samples: scheduling was not recorded"
                                                  : "");
}

static struct cell pid_of(const struct process_row *process)
{
    return process->pid == TRACE_ABSENT ? CELL_EMPTY : CELL_INTEGER(process->pid);
}

static struct cell rank_of(const struct process_row *process)
{
    return process->location->rank == TRACE_ABSENT ? CELL_EMPTY : CELL_INTEGER(process->location->rank);
}

static void add_column(struct table *table, const struct trace *trace, int column)
{
    bool is_dull = (column == RANK && trace->rank_count == 0) || (column == HOST && trace->hosts->len <= 1);
    table_add_column(table, columns[column], is_dull ? NULL : columns[column].name);
}

static void add_total(struct table *table, const struct process_sums *totals,
                      const struct process_row *process)
{
    const struct trace *trace = totals->trace;
    struct time_range life = {MAX(process->start, totals->range.from), MIN(process->end, totals->range.to)};
    bool has_exited = !process->has_living_thread && process->end <= totals->range.to;
    struct cell row[COLUMN_COUNT + STAT_COLUMNS_MAX] = {
        [PID] = pid_of(process),
        [COMMAND] = CELL_TEXT(process->command),
        [CPU_S] = process->estimated && !profile_knows_time(trace)
                      ? CELL_EMPTY
                      : seconds(process->spent_ns[THREAD_RUNNING]),
        [START_S] = seconds(life.from),
        [LIFETIME_S] = seconds(life.to - life.from),
        [THREADS] = CELL_INTEGER(process->threads_in_range),
        [RUNNABLE_S] = waited(trace, process, THREAD_RUNNABLE),
        [SLEEPING_S] = waited(trace, process, THREAD_SLEEPING),
        [BLOCKED_S] = waited(trace, process, THREAD_BLOCKED),
        [EXIT_STATUS] = has_exited ? CELL_INTEGER(process->exit_status) : CELL_EMPTY,
        [CONTAINER] = process->container ? CELL_TEXT(process->container) : CELL_EMPTY,
        [RANK] = rank_of(process),
        [HOST] = CELL_TEXT(process->location->host),
    };
    stat_fill_cells(row + COLUMN_COUNT, process_usage_columns,
                    interval_sums_find(&totals->sums, process->row, 0), time_range_seconds(life));
    table_add_row(table, row);
}

static void prefer_usage_to_samples(const struct process_sums *totals, struct process_row *process)
{
    double used_s = stat_total(interval_sums_find(&totals->sums, process->row, 0), USAGE_CPU_TIME);
    if (process->estimated && used_s >= 0) {
        process->spent_ns[THREAD_RUNNING] = (uint64_t)MIN(used_s * NS_PER_S, 0x1p62);
        process->estimated = false;
    }
}

static struct table *list_totals(struct process_sums *totals)
{
    struct table *table = table_new(NULL, 0);
    for (int column = 0; column < COLUMN_COUNT; column++)
        add_column(table, totals->trace, column);
    if (totals->usage.was_recorded)
        stat_add_columns(table, process_usage_columns);
    uint64_t running_ns = 0;
    for (guint i = 0; i < totals->processes->len; i++) {
        struct process_row *process = totals->processes->pdata[i];
        prefer_usage_to_samples(totals, process);
        if (process->threads_in_range > 0)
            add_total(table, totals, process);
        running_ns += process->spent_ns[THREAD_RUNNING];
        totals->some_estimated |= process->estimated;
    }
    table_sort(table, CPU_S);
    table_hide_empty_columns(table, COLUMN_COUNT);
    table->caption = describe(totals, running_ns, table->rows->len);
    return table;
}

static double running_s(const struct process_sums *totals, const struct sums *sums)
{
    if (totals->usage.was_recorded)
        return fmax(stat_total(sums, USAGE_CPU_TIME), 0);
    return fmax(sums->members[totals->trace->lacks_scheduling ? SAMPLED : IN_STATE + THREAD_RUNNING].total,
                0);
}

static int compare_intervals(const void *one, const void *other, void *totals)
{
    const struct sums *first = *(const struct sums *const *)one;
    const struct sums *second = *(const struct sums *const *)other;
    if (first->interval != second->interval)
        return first->interval < second->interval ? -1 : 1;
    return (running_s(totals, first) < running_s(totals, second)) -
           (running_s(totals, first) > running_s(totals, second));
}

static void add_interval(struct table *table, const struct process_sums *totals, const struct sums *sums)
{
    const struct process_row *process = totals->processes->pdata[sums->row];
    struct time_range range = interval_sums_range(&totals->sums, sums->interval);
    bool has_states = !totals->trace->lacks_scheduling && !totals->trace->lacks_wait_kinds;
    struct cell row[INTERVAL_COLUMNS + COLUMN_COUNT + STAT_COLUMNS_MAX];
    interval_fill_cells(row, totals->trace, range);
    struct cell *next = row + INTERVAL_COLUMNS;
    *next++ = pid_of(process);
    *next++ = CELL_TEXT(process->command);
    *next++ = CELL_REAL(running_s(totals, sums));
    *next++ = has_states ? CELL_REAL(sums->members[IN_STATE + THREAD_RUNNABLE].total) : CELL_EMPTY;
    *next++ = has_states ? CELL_REAL(sums->members[IN_STATE + THREAD_BLOCKED].total) : CELL_EMPTY;
    *next++ = process->container ? CELL_TEXT(process->container) : CELL_EMPTY;
    *next++ = rank_of(process);
    *next++ = CELL_TEXT(process->location->host);
    stat_fill_cells(next, process_usage_columns, sums, time_range_seconds(range));
    table_add_row(table, row);
}

static struct table *list_intervals(struct process_sums *totals)
{
    static const int shared_columns[] = {PID, COMMAND, CPU_S, RUNNABLE_S, BLOCKED_S, CONTAINER, RANK, HOST};
    const struct trace *trace = totals->trace;
    struct table *table = table_new(NULL, 0);
    interval_add_columns(table, true);
    for (size_t i = 0; i < G_N_ELEMENTS(shared_columns); i++)
        add_column(table, trace, shared_columns[i]);
    if (totals->usage.was_recorded)
        stat_add_columns(table, process_usage_columns);
    g_ptr_array_sort_with_data(totals->sums.all, compare_intervals, totals);
    for (guint i = 0; i < totals->sums.all->len; i++)
        add_interval(table, totals, totals->sums.all->pdata[i]);
    table_hide_empty_columns(table, INTERVAL_COLUMNS);
    g_autofree char *when = interval_describe(trace, totals->sums.range);
    const char *remark = !trace->lacks_scheduling || totals->usage.was_recorded ? ""
                         : profile_knows_time(trace) ? ", from samples: scheduling was not recorded"
                                                     : ": " NO_CPU_TIME;
    table->caption = g_strdup_printf("Active processes over %s%s", when, remark);
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    const struct walker_visitor visitor = {
        .thread_begin = on_thread_begin,
        .thread_end = on_thread_end,
        .stay = options->interval_ns && !reader_trace(reader)->lacks_scheduling ? on_stay : NULL,
        .sample = on_sample,
        .metric = on_metric};
    g_autoptr(GPtrArray) processes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_number = g_hash_table_new(g_int64_hash, g_int64_equal);
    struct process_sums totals = {.trace = reader_trace(reader),
                                  .range = options->range,
                                  .processes = processes,
                                  .by_number = by_number,
                                  .has_intervals = options->interval_ns,
                                  .reader = reader,
                                  .process_attribute = reader_attribute(reader, "process")};
    process_usage_init(&totals.usage, totals.trace);
    interval_sums_init(&totals.sums, totals.trace, options, MEMBER_COUNT);
    struct table *table = NULL;
    if (interval_sums_check(&totals.sums, error) &&
        walker_run(reader, options->range, &visitor, &totals, error) &&
        interval_sums_check(&totals.sums, error)) {
        process_usage_complete(&totals.usage, &totals.sums);
        table = totals.has_intervals ? list_intervals(&totals) : list_totals(&totals);
    }
    interval_sums_clear(&totals.sums);
    process_usage_clear(&totals.usage);
    return table;
}

const struct view processes_view = {.name = "processes", .compute = compute, .has_intervals = true};
