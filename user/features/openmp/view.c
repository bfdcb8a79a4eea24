/* The view `openmp`: how evenly each parallel region's work is shared, and what its threads wait for. */
#include "base/hints.h"
#include "base/units.h"
#include "features/openmp/openmp_sums.h"
#include "report/rows.h"

enum grouping {
    BY_REGION,
    BY_PROCESS,
    BY_THREAD,
};

static const char *const groupings[] = {"region", "process", "thread", NULL};

enum {
    REGION,
    PROCESS,
    RANK,
    THREAD,
    INSTANCES,
    THREADS,
    WALL_S,
    IMBALANCE_S,
    IMBALANCE_PCT,
    WORK_S,
    BARRIER_S,
    LOCK_S,
    FORK_S,
    BARRIERS,
    LOCKS,
    TASKS,
    IMPLICIT_BARRIER_S,
    MIN_WORK_S,
    MAX_WORK_S,
    SLOWEST_THREAD,
    SOURCE,
    LOWER_BOUND_FROM_S,
    COLUMN_COUNT,
};

/* Text leaves out the empty ones too. */
static const struct {
    struct column column;
    bool is_shown;
} columns[COLUMN_COUNT] = {
    [REGION] = {{"region", COLUMN_TEXT}, true},
    [PROCESS] = {{"process", COLUMN_TEXT}, true},
    [RANK] = {{"rank", COLUMN_INTEGER}, true},
    [THREAD] = {{"thread", COLUMN_TEXT}, true},
    [INSTANCES] = {{"instances", COLUMN_INTEGER}, true},
    [THREADS] = {{"threads", COLUMN_INTEGER}, true},
    [WALL_S] = {{"wall_s", COLUMN_SECONDS}, true},
    [IMBALANCE_S] = {{"imbalance_s", COLUMN_SECONDS}, false},
    [IMBALANCE_PCT] = {{"imbalance_pct", COLUMN_PERCENT}, true},
    [WORK_S] = {{"work_s", COLUMN_SECONDS}, true},
    [BARRIER_S] = {{"barrier_s", COLUMN_SECONDS}, true},
    [LOCK_S] = {{"lock_s", COLUMN_SECONDS}, true},
    [FORK_S] = {{"fork_s", COLUMN_SECONDS}, true},
    [BARRIERS] = {{"barriers", COLUMN_INTEGER}, false},
    [LOCKS] = {{"locks", COLUMN_INTEGER}, false},
    [TASKS] = {{"tasks", COLUMN_INTEGER}, true},
    [IMPLICIT_BARRIER_S] = {{"implicit_barrier_s", COLUMN_SECONDS}, false},
    [MIN_WORK_S] = {{"min_work_s", COLUMN_SECONDS}, false},
    [MAX_WORK_S] = {{"max_work_s", COLUMN_SECONDS}, false},
    [SLOWEST_THREAD] = {{"slowest_thread", COLUMN_TEXT}, false},
    [SOURCE] = {{"source", COLUMN_PATH}, true},
    [LOWER_BOUND_FROM_S] = {{"lower_bound_from_s", COLUMN_SECONDS}, true},
};

struct region_row {
    struct thread_share all; /* the names are its first thread's */
    double wall_ns;
    uint64_t work_ns;
    uint64_t least_work_ns;
    uint64_t most_work_ns;
    const char *slowest;
};

static uint64_t lock_ns(const struct construct_sum *sums)
{
    return sums[CONSTRUCT_CRITICAL].total_ns + sums[CONSTRUCT_LOCK].total_ns +
           sums[CONSTRUCT_ORDERED].total_ns;
}

static uint64_t whole_ns(const struct construct_sum *sums)
{
    return sums[CONSTRUCT_FORK].total_ns + sums[CONSTRUCT_PARALLEL].total_ns +
           sums[CONSTRUCT_IMPLICIT_BARRIER].total_ns;
}

static void add_share(struct region_row *row, const struct thread_share *share)
{
    if (!row->all.region)
        row->all =
            (struct thread_share){share->region, share->process, share->thread, share->rank, NULL, {{0}}};
    row->all.source = row->all.source ? row->all.source : share->source;
    const struct construct_sum *sums = share->sums;
    for (int i = 0; i < CONSTRUCTS; i++) {
        struct construct_sum *sum = &row->all.sums[i];
        sum->calls += sums[i].calls;
        sum->total_ns += sums[i].total_ns;
        if (sums[i].least_ns && (!sum->least_ns || sums[i].least_ns < sum->least_ns))
            sum->least_ns = sums[i].least_ns;
    }
    const struct construct_sum *parallel = &sums[CONSTRUCT_PARALLEL];
    if (!parallel->calls)
        return;
    /* In nested regions, one thread can be a master at times and a worker at others. */
    double as_master = MIN((double)sums[CONSTRUCT_FORK].calls / (double)parallel->calls, 1);
    row->wall_ns += (double)sums[CONSTRUCT_FORK].total_ns +
                    as_master * (double)(parallel->total_ns + sums[CONSTRUCT_IMPLICIT_BARRIER].total_ns);
    uint64_t work =
        parallel->total_ns - MIN(parallel->total_ns, sums[CONSTRUCT_BARRIER].total_ns + lock_ns(sums));
    row->work_ns += work;
    row->least_work_ns = row->slowest ? MIN(row->least_work_ns, work) : work;
    if (!row->slowest || work > row->most_work_ns) {
        row->most_work_ns = work;
        row->slowest = share->thread;
    }
}

/* Beyond what a barrier costs the thread that comes last. */
static uint64_t waited_ns(const struct construct_sum *barriers)
{
    return barriers->total_ns - MIN(barriers->total_ns, barriers->calls * barriers->least_ns);
}

static struct cell seconds(double nanoseconds)
{
    return CELL_REAL(nanoseconds / NS_PER_S);
}

static void fill_team_cells(const struct region_row *row, bool sees_barriers, struct cell *cells)
{
    const struct construct_sum *sums = row->all.sums;
    uint64_t forks = sums[CONSTRUCT_FORK].calls;
    if (!forks || !row->slowest)
        return;
    double threads = MAX((double)sums[CONSTRUCT_PARALLEL].calls / (double)forks, 1);
    cells[INSTANCES] = CELL_INTEGER(forks);
    cells[THREADS] = CELL_INTEGER(threads + 0.5);
    cells[WALL_S] = seconds(row->wall_ns);
    cells[MIN_WORK_S] = seconds((double)row->least_work_ns);
    cells[MAX_WORK_S] = seconds((double)row->most_work_ns);
    cells[SLOWEST_THREAD] = CELL_TEXT(row->slowest);
    /* Threads run tasks inside barriers, which is no waiting. */
    if (sums[CONSTRUCT_TASK].calls || !sees_barriers)
        return;
    double lost_ns =
        (double)(waited_ns(&sums[CONSTRUCT_BARRIER]) + waited_ns(&sums[CONSTRUCT_IMPLICIT_BARRIER])) /
        threads;
    /* Where teams differ in size, a large one's waits are shared among too few. */
    lost_ns = MIN(lost_ns, row->wall_ns);
    cells[IMBALANCE_S] = seconds(lost_ns);
    cells[IMBALANCE_PCT] = CELL_REAL(row->wall_ns > 0 ? 100 * lost_ns / row->wall_ns : 0);
}

/* Plus one; 0 for never. */
static uint64_t first_detached(const struct openmp_sums *sums)
{
    uint64_t first = 0;
    for (int i = 0; i < CONSTRUCTS; i++)
        if (sums->detached_at[i] && (!first || sums->detached_at[i] < first))
            first = sums->detached_at[i];
    return first;
}

/* Threads run tasks inside barriers, so the time outside those is not all their work. */
static void clear_work_cells(struct cell *cells)
{
    cells[WORK_S] = cells[MIN_WORK_S] = cells[MAX_WORK_S] = cells[SLOWEST_THREAD] = CELL_EMPTY;
}

static void add_row(struct table *table, const struct region_row *row, enum grouping by,
                    const struct openmp_sums *all, bool has_tasks)
{
    const struct construct_sum *sums = row->all.sums;
    const struct trace_source *source = row->all.source;
    g_autofree char *place = source ? g_strdup_printf("%s:%u", source->file, source->line) : NULL;
    uint64_t detached_at = first_detached(all);
    struct cell cells[COLUMN_COUNT] = {
        [REGION] = CELL_TEXT(row->all.region),
        [PROCESS] = by >= BY_PROCESS ? CELL_TEXT(row->all.process) : CELL_EMPTY,
        [RANK] = by >= BY_PROCESS && row->all.rank != TRACE_ABSENT ? CELL_INTEGER(row->all.rank) : CELL_EMPTY,
        [WORK_S] = seconds((double)row->work_ns),
        [BARRIER_S] =
            seconds((double)(sums[CONSTRUCT_BARRIER].total_ns + sums[CONSTRUCT_IMPLICIT_BARRIER].total_ns)),
        [LOCK_S] = seconds((double)lock_ns(sums)),
        [FORK_S] = seconds((double)sums[CONSTRUCT_FORK].total_ns),
        [BARRIERS] = CELL_INTEGER(sums[CONSTRUCT_BARRIER].calls + sums[CONSTRUCT_IMPLICIT_BARRIER].calls),
        [LOCKS] = CELL_INTEGER(sums[CONSTRUCT_CRITICAL].calls + sums[CONSTRUCT_LOCK].calls +
                               sums[CONSTRUCT_ORDERED].calls),
        [TASKS] = sums[CONSTRUCT_TASK].calls ? CELL_INTEGER(sums[CONSTRUCT_TASK].calls) : CELL_EMPTY,
        [IMPLICIT_BARRIER_S] = seconds((double)sums[CONSTRUCT_IMPLICIT_BARRIER].total_ns),
        [SOURCE] = place ? CELL_TEXT(place) : CELL_EMPTY,
        [LOWER_BOUND_FROM_S] = detached_at ? seconds((double)(detached_at - 1)) : CELL_EMPTY,
    };
    if (by == BY_THREAD) {
        cells[THREAD] = CELL_TEXT(row->all.thread);
        cells[INSTANCES] = CELL_INTEGER(sums[CONSTRUCT_PARALLEL].calls);
        cells[WALL_S] = seconds((double)whole_ns(sums));
    } else {
        /* Unless regions went with them, later waits in barriers have passed for work. */
        uint64_t regions_at = all->detached_at[CONSTRUCT_PARALLEL];
        uint64_t barriers_at = all->detached_at[CONSTRUCT_BARRIER];
        fill_team_cells(row, !barriers_at || (regions_at && regions_at < barriers_at + NS_PER_MS), cells);
    }
    if (has_tasks)
        clear_work_cells(cells);
    table_add_row(table, cells);
}

static char *describe(const struct table *table)
{
    if (!table->rows->len)
        return g_strconcat("No OpenMP regions.", HINT_TO_RECORD(" Record them with ", "--openmp"), NULL);
    bool has_tasks = false;
    for (guint i = 0; i < table->rows->len; i++)
        has_tasks |= ((const struct cell *)table->rows->pdata[i])[TASKS].filled;
    return g_strconcat(
        "Work, barriers and locks are summed over threads; imbalance is a thread's mean wait in "
        "barriers.",
        has_tasks
            ? " Where a region makes tasks, its barriers include running them, and its work is not known."
            : "",
        NULL);
}

static struct table *tabulate(const struct openmp_sums *sums, enum grouping by)
{
    struct rows rows = rows_new(sizeof(struct region_row));
    g_autoptr(GHashTable) tasking = g_hash_table_new(NULL, NULL); /* the regions that create tasks */
    struct rows processes = rows_new(sizeof(uint32_t));
    for (guint i = 0; i < sums->shares->len; i++) {
        const struct thread_share *share = sums->shares->pdata[i];
        if (share->sums[CONSTRUCT_TASK].calls)
            g_hash_table_add(tasking, (char *)share->region);
        uint32_t *process = rows_find(&processes, (uintptr_t)share->process, 0);
        *process = *process ? *process : processes.all->len;
        add_share(rows_find(&rows, (uintptr_t)share->region,
                            by == BY_THREAD    ? i
                            : by == BY_PROCESS ? *process
                                               : 0),
                  share);
    }
    struct table *table = table_new(NULL, 0);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        table_add_column(table, columns[i].column, columns[i].is_shown ? columns[i].column.name : NULL);
    for (guint i = 0; i < rows.all->len; i++) {
        const struct region_row *row = rows.all->pdata[i];
        add_row(table, row, by, sums, g_hash_table_contains(tasking, row->all.region));
    }
    table_sort(table, REGION);
    table_sort(table, by == BY_THREAD ? WORK_S : WALL_S);
    table_hide_empty_columns(table, PROCESS);
    table->caption = describe(table);
    rows_clear(&processes);
    rows_clear(&rows);
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    enum grouping by = options->grouping;
    struct openmp_sums sums;
    struct table *table = openmp_sums_read(&sums, reader, options->range, error) ? tabulate(&sums, by) : NULL;
    openmp_sums_clear(&sums);
    return table;
}

const struct view openmp_view = {.name = "openmp", .compute = compute, .groupings = groupings};
