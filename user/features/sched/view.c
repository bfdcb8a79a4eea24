/* The view `sched`: how long threads waited for a CPU, how often they lost or changed it, and to whom. */
#include <inttypes.h>

#include "base/message.h"
#include "features/sched/preemptions.h"
#include "report/worker_sums.h"

enum {
    BY_THREAD,
    BY_PROCESS,
    BY_PREEMPTOR,
};

enum {
    DELAY_S,
    DELAYS,
    MEAN_DELAY_US,
    MAX_DELAY_US,
    MAX_AT_S,
    SWITCHES,
    PREEMPTIONS,
    WAKEUPS,
    MIGRATIONS,
    CPU_S,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [DELAY_S] = {"delay_s", COLUMN_SECONDS},          [DELAYS] = {"delays", COLUMN_INTEGER},
    [MEAN_DELAY_US] = {"mean_delay_us", COLUMN_REAL}, [MAX_DELAY_US] = {"max_delay_us", COLUMN_REAL},
    [MAX_AT_S] = {"max_at_s", COLUMN_SECONDS},        [SWITCHES] = {"switches", COLUMN_INTEGER},
    [PREEMPTIONS] = {"preemptions", COLUMN_INTEGER},  [WAKEUPS] = {"wakeups", COLUMN_INTEGER},
    [MIGRATIONS] = {"migrations", COLUMN_INTEGER},    [CPU_S] = {"cpu_s", COLUMN_SECONDS},
};

static void add_worker(struct table *table, const struct trace *trace, const struct worker *worker,
                       enum worker_unit unit)
{
    struct cell row[WORKER_COLUMNS_MAX + COLUMN_COUNT] = {0};
    struct cell *cells = worker_fill_cells(row, &worker->identity, worker->location, unit);
    if (!trace->lacks_wait_kinds) {
        cells[DELAY_S] = seconds_cell(worker->spent_ns[THREAD_RUNNABLE]);
        cells[DELAYS] = CELL_INTEGER(worker->delays);
        cells[PREEMPTIONS] = CELL_INTEGER(worker->preemptions);
        cells[WAKEUPS] = CELL_INTEGER(worker->wakeups);
    }
    if (worker->delays) {
        cells[MEAN_DELAY_US] = CELL_REAL((double)worker->delayed_ns / 1e3 / (double)worker->delays);
        cells[MAX_DELAY_US] =
            CELL_REAL((double)(worker->longest_delay.to - worker->longest_delay.from) / 1e3);
        cells[MAX_AT_S] = seconds_cell(worker->longest_delay.from);
    }
    if (!worker->is_scattered) {
        cells[SWITCHES] = CELL_INTEGER(worker->switches);
        cells[MIGRATIONS] = CELL_INTEGER(worker->migrations);
    }
    cells[CPU_S] = worker->cpu_s;
    table_add_row(table, row);
}

static char *describe(const struct trace *trace, const struct worker *all)
{
    if (trace->lacks_wait_kinds)
        return g_strdup("This archive does not tell waiting for a CPU from sleeping.");
    return g_strdup_printf("%.3f s in run queues, with %" PRIu64 " preemption%s and %" PRIu64
                           " migration%s. %s",
                           (double)all->spent_ns[THREAD_RUNNABLE] / 1e9, all->preemptions,
                           all->preemptions == 1 ? "" : "s", all->migrations, all->migrations == 1 ? "" : "s",
                           all->delayed_ns < all->spent_ns[THREAD_RUNNABLE]
                               ? "Short waits were folded to save space, so the counts are too low."
                               : "--by preemptor shows who took the CPU.");
}

static struct table *tabulate(const struct trace *trace, const GPtrArray *workers, enum worker_unit unit)
{
    struct table *table = table_new(NULL, 0);
    worker_add_columns(table, trace, unit);
    size_t first = table->column_count;
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        table_add_column(table, columns[i], i == DELAYS || i == CPU_S ? NULL : columns[i].name);
    struct worker all = {0};
    for (guint i = 0; i < workers->len; i++) {
        const struct worker *worker = workers->pdata[i];
        add_worker(table, trace, worker, unit);
        all.spent_ns[THREAD_RUNNABLE] += worker->spent_ns[THREAD_RUNNABLE];
        all.delayed_ns += worker->delayed_ns;
        all.preemptions += worker->preemptions;
        all.migrations += worker->migrations;
    }
    table_sort(table, first + SWITCHES);
    table_sort(table, first + DELAY_S);
    table_hide_empty_columns(table, first);
    table->caption = describe(trace, &all);
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    const struct trace *trace = reader_trace(reader);
    if (trace->lacks_scheduling) {
        fail(error, "the archive has no scheduling events.\nRecord without --no-process-recording.");
        return NULL;
    }
    if (options->grouping == BY_PREEMPTOR)
        return preemptions_tabulate(reader, options->range, error);
    enum worker_unit unit = options->grouping == BY_PROCESS ? WORKERS_ARE_PROCESSES : WORKERS_ARE_THREADS;
    struct profile profile;
    bool is_ready = profile_init(&profile, trace, options, error);
    profile.skips_samples = true;
    g_autoptr(GPtrArray) workers =
        is_ready ? worker_sums_read(reader, &profile, options->range, unit, NULL, error) : NULL;
    profile_clear(&profile);
    return workers ? tabulate(trace, workers, unit) : NULL;
}

const struct view sched_view = {
    .name = "sched",
    .compute = compute,
    .groupings =
        (const char *const[]){
            [BY_THREAD] = "thread", [BY_PROCESS] = "process", [BY_PREEMPTOR] = "preemptor", NULL},
};
