#include "features/sched/preemptions.h"

#include <errno.h>
#include <inttypes.h>

#include "base/io.h"
#include "base/message.h"
#include "base/sorter.h"
#include "format/kernel_names.h"
#include "report/rows.h"
#include "report/worker_sums.h"
#include "trace/walker.h"

#define UNRECORDED "[other]"

enum {
    MOMENTS_IN_MEMORY = 1 << 16
};

struct preempting_task {
    uint32_t number; /* from one */
    struct trace_thread identity;
    const struct trace_location *location;
};

struct switch_moment {
    uint64_t time;
    uint64_t place;    /* host and CPU */
    uint64_t delay_ns; /* of a preemption */
    uint32_t task;     /* its number; 0 for no moment */
    enum moment_kind {
        PREEMPTED,
        TURN_BEGAN,
        TURN_ON_TIMELINE, /* of a CPU, which says less about the task */
    } kind;
};

struct preemption_pair {
    const struct preempting_task *victim;
    const struct preempting_task *preemptor; /* NULL for one that was not recorded */
    uint64_t count;
    uint64_t delay_ns;
    uint64_t longest_ns;
};

struct preemption_scan {
    struct time_range range;
    bool notes_victims;
    bool notes_turns;
    struct sorter *moments;
    uint64_t count;
    struct rows tasks;
    struct rows pairs;

    const struct preempting_task *task; /* of the thread */
    struct switch_moment waiting;       /* a preemption whose delay lasts */
};

static const struct preempting_task *find_task(struct preemption_scan *scan, const struct walker *walker,
                                               uint64_t key, const struct trace_thread *thread)
{
    struct preempting_task *task = rows_find(&scan->tasks, key, (uint32_t)thread->tid);
    *task = (struct preempting_task){task->number ? task->number : scan->tasks.all->len, *thread,
                                     walker->location};
    return task;
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct preemption_scan *scan = self;
    scan->task = find_task(scan, walker, walker->thread.process, &walker->thread);
}

static uint64_t place_of(const struct walker *walker, int32_t cpu)
{
    return (uint64_t)walker->location->host_index << 32 | (uint32_t)cpu;
}

static void end_delay(struct preemption_scan *scan, uint64_t time)
{
    if (!scan->waiting.task)
        return;
    scan->waiting.delay_ns = time_range_overlap(scan->range, scan->waiting.time, time);
    sorter_add(scan->moments, &scan->waiting);
    scan->waiting.task = 0;
}

/* Only at the end of a turn is it certain that it was one, and on which CPU. */
static void end_turn(struct preemption_scan *scan, const struct walker *walker)
{
    if (scan->notes_turns && walker_has_run(walker) && time_range_contains(scan->range, walker->state_since))
        sorter_add(scan->moments, &(struct switch_moment){walker->state_since, place_of(walker, walker->cpu),
                                                          .task = scan->task->number, .kind = TURN_BEGAN});
}

/* A CPU's own timeline also names kernel threads that were not recorded. */
static void on_call_enter(void *self, const struct walker *walker, const struct trace_context *context)
{
    struct preemption_scan *scan = self;
    const struct trace_region *region = context->region;
    if (!scan->notes_turns || walker->location->cpu == TRACE_ABSENT ||
        !g_str_equal(region->binary, TASKS_GROUP) || g_str_equal(region->name, UNRECORDED) ||
        !time_range_contains(scan->range, walker->time))
        return;
    const struct preempting_task *task =
        find_task(scan, walker, region->index,
                  &(struct trace_thread){.pid = TRACE_ABSENT, .tid = TRACE_ABSENT, .comm = region->name});
    sorter_add(scan->moments, &(struct switch_moment){walker->time, place_of(walker, walker->location->cpu),
                                                      .task = task->number, .kind = TURN_ON_TIMELINE});
}

static void on_state_change(void *self, const struct walker *walker, const struct trace_context *wait)
{
    struct preemption_scan *scan = self;
    if (!walker->in_thread)
        return;
    end_delay(scan, walker->time);
    end_turn(scan, walker);
    if (scan->notes_victims && wait_state(wait) == THREAD_RUNNABLE && walker_has_run(walker) &&
        time_range_contains(scan->range, walker->time))
        scan->waiting = (struct switch_moment){walker->time, place_of(walker, walker->cpu),
                                               .task = scan->task->number, .kind = PREEMPTED};
}

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    end_delay(self, walker->time);
    end_turn(self, walker);
}

static bool collect_moments(struct preemption_scan *scan, struct reader *reader, GError **error)
{
    static const struct walker_visitor visitor = {.thread_begin = on_thread_begin,
                                                  .thread_end = on_thread_end,
                                                  .state_change = on_state_change,
                                                  .call_enter = on_call_enter};
    /* A selection of threads chooses the victims only, so then their preemptors take a visit of their own. */
    const struct trace_selection *selection = reader_selection(reader);
    scan->notes_victims = true;
    scan->notes_turns = !trace_selection_picks_threads(selection);
    bool is_read = walker_run(reader, scan->range, &visitor, scan, error);
    if (!is_read || scan->notes_turns)
        return is_read;
    scan->notes_victims = false;
    scan->notes_turns = true;
    reader_select(reader, NULL);
    is_read = walker_run(reader, scan->range, &visitor, scan, error);
    reader_select(reader, selection);
    return is_read;
}

static const struct preempting_task *task_of(const struct preemption_scan *scan,
                                             const struct switch_moment *moment)
{
    return moment->task ? scan->tasks.all->pdata[moment->task - 1] : NULL;
}

static void add_preemption(struct preemption_scan *scan, const struct switch_moment *victim,
                           const struct preempting_task *preemptor)
{
    if (!victim->task)
        return;
    preemptor = preemptor == task_of(scan, victim) ? NULL : preemptor;
    struct preemption_pair *pair = rows_find(&scan->pairs, (uintptr_t)preemptor, victim->task);
    *pair =
        (struct preemption_pair){task_of(scan, victim), preemptor, pair->count + 1,
                                 pair->delay_ns + victim->delay_ns, MAX(pair->longest_ns, victim->delay_ns)};
    scan->count++;
}

/* Takes all that happened at the earliest time and place that is left. */
static void match_next(struct preemption_scan *scan)
{
    const struct switch_moment *next = sorter_peek(scan->moments);
    const struct switch_moment first = *next;
    struct switch_moment victim = {0}, turn = {0};
    for (; next && next->time == first.time && next->place == first.place;
         next = sorter_peek(scan->moments)) {
        if (next->kind == PREEMPTED) {
            add_preemption(scan, &victim, NULL);
            victim = *next;
        } else if (!turn.task || turn.task == victim.task ||
                   (next->kind == TURN_BEGAN && next->task != victim.task)) {
            turn = *next;
        }
        sorter_pop(scan->moments);
    }
    add_preemption(scan, &victim, task_of(scan, &turn));
}

static struct table *tabulate(const struct preemption_scan *scan, const struct trace *trace)
{
    static const struct column columns[] = {
        {"delay_s", COLUMN_SECONDS},       {"preemptions", COLUMN_INTEGER},   {"max_delay_us", COLUMN_REAL},
        {"preemptor_pid", COLUMN_INTEGER}, {"preemptor_tid", COLUMN_INTEGER}, {"preemptor", COLUMN_TEXT}};
    struct table *table = table_new(NULL, 0);
    worker_add_columns(table, trace, WORKERS_ARE_THREADS);
    size_t first = table->column_count;
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        table_add_column(table, columns[i], columns[i].name);
    for (guint i = 0; i < scan->pairs.all->len; i++) {
        const struct preemption_pair *pair = scan->pairs.all->pdata[i];
        const struct preempting_task *preemptor = pair->preemptor;
        struct cell row[WORKER_COLUMNS_MAX + G_N_ELEMENTS(columns)];
        struct cell *next =
            worker_fill_cells(row, &pair->victim->identity, pair->victim->location, WORKERS_ARE_THREADS);
        *next++ = seconds_cell(pair->delay_ns);
        *next++ = CELL_INTEGER(pair->count);
        *next++ = CELL_REAL((double)pair->longest_ns / 1e3);
        *next++ = number_or_empty(preemptor ? preemptor->identity.pid : TRACE_ABSENT);
        *next++ = number_or_empty(preemptor ? preemptor->identity.tid : TRACE_ABSENT);
        *next = CELL_TEXT(preemptor ? preemptor->identity.comm : UNRECORDED);
        table_add_row(table, row);
    }
    table_sort(table, first);
    table->caption =
        trace->lacks_wait_kinds
            ? g_strdup("This archive does not tell a preemption from a sleep.")
            : g_strdup_printf("%" PRIu64 " preemptions. " UNRECORDED " is a task that was not recorded.",
                              scan->count);
    return table;
}

static bool refuse_scratch(int failure, GError **error)
{
    return fail(error,
                "cannot sort the switches in %s: %s.\nFree some space, or set TMPDIR to another folder.",
                g_get_tmp_dir(), g_strerror(failure));
}

static bool match_all(struct preemption_scan *scan, GError **error)
{
    while (sorter_peek(scan->moments))
        match_next(scan);
    int failure = sorter_failure(scan->moments);
    return !failure || refuse_scratch(failure, error);
}

struct table *preemptions_tabulate(struct reader *reader, struct time_range range, GError **error)
{
    int scratch = io_open_scratch(g_get_tmp_dir());
    if (scratch < 0) {
        refuse_scratch(errno, error);
        return NULL;
    }
    struct preemption_scan scan = {
        range, .moments = sorter_new(scratch, sizeof(struct switch_moment), MOMENTS_IN_MEMORY),
        .tasks = rows_new(sizeof(struct preempting_task)), .pairs = rows_new(sizeof(struct preemption_pair))};
    struct table *table = collect_moments(&scan, reader, error) && match_all(&scan, error)
                              ? tabulate(&scan, reader_trace(reader))
                              : NULL;
    sorter_free(scan.moments);
    rows_clear(&scan.tasks);
    rows_clear(&scan.pairs);
    return table;
}
