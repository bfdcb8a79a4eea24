/* The view `threads`: how each spent its life, and in which function most of all. */
#include "report/code_sums.h"
#include "report/worker_sums.h"

enum {
    CPU_S,
    RUNNABLE_S,
    SLEEPING_S,
    BLOCKED_S,
    START_S,
    LIFETIME_S,
    SAMPLES,
    SAMPLED_PCT,
    TOP_PCT,
    TOP_FUNCTION,
    PROCESS,
    EVENTS, /* only with an event */
    COLUMN_COUNT,
};

static const struct column columns[EVENTS] = {
    [CPU_S] = {"cpu_s", COLUMN_SECONDS},           [RUNNABLE_S] = {"runnable_s", COLUMN_SECONDS},
    [SLEEPING_S] = {"sleeping_s", COLUMN_SECONDS}, [BLOCKED_S] = {"blocked_s", COLUMN_SECONDS},
    [START_S] = {"start_s", COLUMN_SECONDS},       [LIFETIME_S] = {"lifetime_s", COLUMN_SECONDS},
    [SAMPLES] = {"samples", COLUMN_INTEGER},       [SAMPLED_PCT] = {"sampled_pct", COLUMN_PERCENT},
    [TOP_PCT] = {"top_pct", COLUMN_PERCENT},       [TOP_FUNCTION] = {"top_function", COLUMN_TEXT},
    [PROCESS] = {"process", COLUMN_TEXT},
};

static struct cell waited(const struct trace *trace, const struct worker *worker, enum thread_state state)
{
    bool is_known = !trace->lacks_scheduling && !worker->is_scattered &&
                    (state == THREAD_SLEEPING || !trace->lacks_wait_kinds);
    return is_known ? seconds_cell(worker->spent_ns[state]) : CELL_EMPTY;
}

static void add_thread(struct table *table, const struct profile *profile, const struct worker *worker)
{
    const struct trace *trace = profile->trace;
    struct cell row[WORKER_COLUMNS_MAX + COLUMN_COUNT] = {0};
    struct cell *cells = worker_fill_cells(row, &worker->identity, worker->location, WORKERS_ARE_THREADS);
    cells[CPU_S] = worker->cpu_s;
    cells[RUNNABLE_S] = waited(trace, worker, THREAD_RUNNABLE);
    cells[SLEEPING_S] = waited(trace, worker, THREAD_SLEEPING);
    cells[BLOCKED_S] = waited(trace, worker, THREAD_BLOCKED);
    cells[START_S] = seconds_cell(worker->life.from);
    cells[LIFETIME_S] = seconds_cell(worker->life.to - worker->life.from);
    cells[SAMPLES] = CELL_INTEGER(worker->sampled.samples);
    cells[SAMPLED_PCT] = cost_share(profile, &worker->sampled, &profile->all);
    if (worker->top.samples) {
        struct cost top = function_cost_expand(&worker->top);
        cells[TOP_PCT] = cost_share(profile, &top, &worker->sampled);
        cells[TOP_FUNCTION] =
            CELL_TEXT(((const struct trace_region *)trace->regions->pdata[worker->top.region])->name);
    }
    cells[PROCESS] = CELL_TEXT(worker->identity.process_comm);
    cells[EVENTS] = cost_events(profile, &worker->sampled);
    table_add_row(table, row);
}

static struct table *tabulate(const struct profile *profile, const GPtrArray *workers, bool by_weight)
{
    struct table *table = table_new(NULL, 0);
    worker_add_columns(table, profile->trace, WORKERS_ARE_THREADS);
    size_t first = table->column_count;
    for (size_t i = 0; i < EVENTS; i++)
        table_add_column(table, columns[i],
                         i == START_S || i == SAMPLES || i == SAMPLED_PCT || i == PROCESS ? NULL
                                                                                          : columns[i].name);
    if (profile->event)
        table_add_column(table, cost_event_column(profile, "events"), "events");
    double cpu_s = 0;
    for (guint i = 0; i < workers->len; i++) {
        add_thread(table, profile, workers->pdata[i]);
        cpu_s += ((const struct worker *)workers->pdata[i])->cpu_s.real;
    }
    table_sort(table, first + CPU_S);
    if (by_weight)
        table_sort(table, first + EVENTS);
    const char *noun = workers->len == 1 ? "thread" : "threads";
    table->caption = profile->knows_time
                         ? g_strdup_printf("%.3f s of CPU time in %u %s", cpu_s, workers->len, noun)
                         : g_strdup_printf("%u %s. Where cpu_s is empty, " NO_CPU_TIME, workers->len, noun);
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    struct profile profile;
    g_autoptr(GPtrArray) workers =
        profile_init(&profile, reader_trace(reader), options, error)
            ? worker_sums_read(reader, &profile, options->range, WORKERS_ARE_THREADS, NULL, error)
            : NULL;
    struct table *table =
        workers ? tabulate(&profile, workers, options->weight && profile.weighs_events) : NULL;
    profile_clear(&profile);
    return table;
}

const struct view threads_view = {.name = "threads", .compute = compute, .traits = VIEW_WEIGHS};
