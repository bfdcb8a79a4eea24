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

struct process {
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

struct census {
    const struct trace *trace;
    struct time_range range;
    GPtrArray *processes;
    GHashTable *by_number;
    struct process *current;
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
    struct census *census = self;
    if (census->current && stay->state != THREAD_SLEEPING)
        interval_sums_add_amount(&census->sums, census->current->row, IN_STATE + stay->state, stay->span,
                                 stay->seconds);
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct census *census = self;
    const struct trace_thread *thread = &walker->thread;
    if (thread->is_aside)
        return;
    struct process *process = g_hash_table_lookup(census->by_number, &thread->process);
    if (!process) {
        process = g_new(struct process, 1);
        *process = (struct process){.number = thread->process,
                                    .row = census->processes->len,
                                    .pid = thread->pid,
                                    .command = thread->process_comm,
                                    .location = walker->location,
                                    .start = walker->time};
        g_ptr_array_add(census->processes, process);
        g_hash_table_insert(census->by_number, &process->number, process);
    }
    process->container = thread->container;
    process->start = MIN(process->start, walker->time);
    census->current = process;
    census->thread_sampled_s = 0;
}

/* A thread that merely returns has status 0, whatever its process ends with; so the last other one counts. */
static void note_exit(struct process *process, uint64_t time, int exit_status)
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
    struct census *census = self;
    struct process *process = census->current;
    if (!process)
        return;
    note_exit(process, walker->time, end->exit_status);
    bool in_range = time_range_touches(census->range, walker->thread_since, walker->time);
    uint64_t running_ns = walker->spent_ns[THREAD_RUNNING];
    if (walker_cpu_time_applies(walker, end)) {
        running_ns = (uint64_t)end->cpu_ns;
    } else if (census->trace->lacks_scheduling && in_range) {
        running_ns = (uint64_t)MIN(census->thread_sampled_s * NS_PER_S, 0x1p62);
        process->estimated = true;
    }
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        process->spent_ns[state] += state == THREAD_RUNNING ? running_ns : walker->spent_ns[state];
    process->threads_in_range += walker->stands_in
                                     ? MAX(walker->folded_threads, in_range && !process->threads_in_range)
                                     : in_range && !(walker->thread.resumes && process->threads_in_range);
    census->current = NULL;
}

static void on_sample(void *self, const struct walker *walker,
                      const struct trace_context *context G_GNUC_UNUSED,
                      const struct trace_generator *generator, double weight)
{
    struct census *census = self;
    if (!generator->counts_time)
        return;
    census->thread_sampled_s += weight;
    if (census->has_intervals && census->trace->lacks_scheduling && census->current)
        interval_sums_add_amount(&census->sums, census->current->row, SAMPLED,
                                 (struct time_range){walker->time, walker->time + 1}, weight);
}

/* Their locations follow those of the threads. */
static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct census *census = self;
    struct stat_step step;
    if (!process_usage_step(&census->usage, walker->time, metric, values, &step))
        return;
    int64_t number = reader_number(census->reader, census->process_attribute, TRACE_ABSENT);
    const struct process *process = g_hash_table_lookup(census->by_number, &number);
    if (process)
        process_usage_add(&step, process->start, &census->sums, process->row);
}

static struct cell seconds(uint64_t nanoseconds)
{
    return CELL_REAL((double)nanoseconds / NS_PER_S);
}

static struct cell waited(const struct trace *trace, const struct process *process, enum thread_state state)
{
    bool is_known = !trace->lacks_scheduling && process->location->cpu == TRACE_ABSENT &&
                    (state == THREAD_SLEEPING || !trace->lacks_wait_kinds);
    return is_known ? seconds(process->spent_ns[state]) : CELL_EMPTY;
}

static char *describe(const struct census *census, uint64_t running_ns, guint count)
{
    const char *noun = count == 1 ? "process" : "processes";
    if (census->some_estimated && !profile_knows_time(census->trace))
        return g_strdup_printf("%u %s. Where cpu_s is empty, " NO_CPU_TIME, count, noun);
    return g_strdup_printf("%.3f s of CPU time in %u %s%s", seconds(running_ns).real, count, noun,
                           census->some_estimated ? ", in part from samples: scheduling was not recorded"
                                                  : "");
}

static struct cell pid_of(const struct process *process)
{
    return process->pid == TRACE_ABSENT ? CELL_EMPTY : CELL_INTEGER(process->pid);
}

static struct cell rank_of(const struct process *process)
{
    return process->location->rank == TRACE_ABSENT ? CELL_EMPTY : CELL_INTEGER(process->location->rank);
}

static void add_column(struct table *table, const struct trace *trace, int column)
{
    bool is_dull = (column == RANK && trace->rank_count == 0) || (column == HOST && trace->hosts->len <= 1);
    table_add_column(table, columns[column], is_dull ? NULL : columns[column].name);
}

static void add_total(struct table *table, const struct census *census, const struct process *process)
{
    const struct trace *trace = census->trace;
    struct time_range life = {MAX(process->start, census->range.from), MIN(process->end, census->range.to)};
    bool has_exited = !process->has_living_thread && process->end <= census->range.to;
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
                    interval_sums_find(&census->sums, process->row, 0), time_range_seconds(life));
    table_add_row(table, row);
}

static void prefer_usage_to_samples(const struct census *census, struct process *process)
{
    double used_s = stat_total(interval_sums_find(&census->sums, process->row, 0), USAGE_CPU_TIME);
    if (process->estimated && used_s >= 0) {
        process->spent_ns[THREAD_RUNNING] = (uint64_t)MIN(used_s * NS_PER_S, 0x1p62);
        process->estimated = false;
    }
}

static struct table *list_totals(struct census *census)
{
    struct table *table = table_new(NULL, 0);
    for (int column = 0; column < COLUMN_COUNT; column++)
        add_column(table, census->trace, column);
    if (census->usage.was_recorded)
        stat_add_columns(table, process_usage_columns);
    uint64_t running_ns = 0;
    for (guint i = 0; i < census->processes->len; i++) {
        struct process *process = census->processes->pdata[i];
        prefer_usage_to_samples(census, process);
        if (process->threads_in_range > 0)
            add_total(table, census, process);
        running_ns += process->spent_ns[THREAD_RUNNING];
        census->some_estimated |= process->estimated;
    }
    table_sort(table, CPU_S);
    table_hide_empty_columns(table, COLUMN_COUNT);
    table->caption = describe(census, running_ns, table->rows->len);
    return table;
}

static double running_s(const struct census *census, const struct sums *sums)
{
    if (census->usage.was_recorded)
        return fmax(stat_total(sums, USAGE_CPU_TIME), 0);
    return fmax(sums->members[census->trace->lacks_scheduling ? SAMPLED : IN_STATE + THREAD_RUNNING].total,
                0);
}

static int compare_intervals(const void *one, const void *other, void *census)
{
    const struct sums *first = *(const struct sums *const *)one;
    const struct sums *second = *(const struct sums *const *)other;
    if (first->interval != second->interval)
        return first->interval < second->interval ? -1 : 1;
    return (running_s(census, first) < running_s(census, second)) -
           (running_s(census, first) > running_s(census, second));
}

static void add_interval(struct table *table, const struct census *census, const struct sums *sums)
{
    const struct process *process = census->processes->pdata[sums->row];
    struct time_range range = interval_sums_range(&census->sums, sums->interval);
    bool has_states = !census->trace->lacks_scheduling && !census->trace->lacks_wait_kinds;
    struct cell row[INTERVAL_COLUMNS + COLUMN_COUNT + STAT_COLUMNS_MAX];
    interval_fill_cells(row, census->trace, range);
    struct cell *next = row + INTERVAL_COLUMNS;
    *next++ = pid_of(process);
    *next++ = CELL_TEXT(process->command);
    *next++ = CELL_REAL(running_s(census, sums));
    *next++ = has_states ? CELL_REAL(sums->members[IN_STATE + THREAD_RUNNABLE].total) : CELL_EMPTY;
    *next++ = has_states ? CELL_REAL(sums->members[IN_STATE + THREAD_BLOCKED].total) : CELL_EMPTY;
    *next++ = process->container ? CELL_TEXT(process->container) : CELL_EMPTY;
    *next++ = rank_of(process);
    *next++ = CELL_TEXT(process->location->host);
    stat_fill_cells(next, process_usage_columns, sums, time_range_seconds(range));
    table_add_row(table, row);
}

static struct table *list_intervals(struct census *census)
{
    static const int shared_columns[] = {PID, COMMAND, CPU_S, RUNNABLE_S, BLOCKED_S, CONTAINER, RANK, HOST};
    const struct trace *trace = census->trace;
    struct table *table = table_new(NULL, 0);
    interval_add_columns(table, true);
    for (size_t i = 0; i < G_N_ELEMENTS(shared_columns); i++)
        add_column(table, trace, shared_columns[i]);
    if (census->usage.was_recorded)
        stat_add_columns(table, process_usage_columns);
    g_ptr_array_sort_with_data(census->sums.all, compare_intervals, census);
    for (guint i = 0; i < census->sums.all->len; i++)
        add_interval(table, census, census->sums.all->pdata[i]);
    table_hide_empty_columns(table, INTERVAL_COLUMNS);
    g_autofree char *when = interval_describe(trace, census->sums.range);
    const char *remark = !trace->lacks_scheduling || census->usage.was_recorded ? ""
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
    struct census census = {.trace = reader_trace(reader),
                            .range = options->range,
                            .processes = processes,
                            .by_number = by_number,
                            .has_intervals = options->interval_ns,
                            .reader = reader,
                            .process_attribute = reader_attribute(reader, "process")};
    process_usage_init(&census.usage, census.trace);
    interval_sums_init(&census.sums, census.trace, options, MEMBER_COUNT);
    struct table *table = NULL;
    if (interval_sums_check(&census.sums, error) &&
        walker_run(reader, options->range, &visitor, &census, error) &&
        interval_sums_check(&census.sums, error)) {
        process_usage_complete(&census.usage, &census.sums);
        table = census.has_intervals ? list_intervals(&census) : list_totals(&census);
    }
    interval_sums_clear(&census.sums);
    process_usage_clear(&census.usage);
    return table;
}

const struct view processes_view = {.name = "processes", .compute = compute, .has_intervals = true};
