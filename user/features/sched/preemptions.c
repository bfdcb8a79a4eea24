#include "features/sched/preemptions.h"

#include <errno.h>
#include <inttypes.h>

#include "base/io.h"
#include "base/message.h"
#include "base/sorter.h"
#include "format/kernel_names.h"
#include "report/rows.h"
#include "report/thread_census.h"
#include "trace/walker.h"

#define UNRECORDED "[other]"

enum {
    MOMENTS_IN_MEMORY = 1 << 16
};

struct task {
    uint32_t number; /* from one */
    struct trace_thread identity;
    const struct trace_location *location;
};

struct moment {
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

struct pair {
    const struct task *victim;
    const struct task *preemptor; /* NULL for one that was not recorded */
    uint64_t count;
    uint64_t delay_ns;
    uint64_t longest_ns;
};

struct survey {
    struct time_range range;
    bool notes_victims;
    bool notes_turns;
    struct sorter *moments;
    uint64_t count;
    struct rows tasks;
    struct rows pairs;

    const struct task *task; /* of the thread */
    struct moment waiting;   /* a preemption whose delay lasts */
};

static const struct task *find_task(struct survey *survey, const struct walker *walker, uint64_t key,
                                    const struct trace_thread *thread)
{
    struct task *task = rows_find(&survey->tasks, key, (uint32_t)thread->tid);
    *task = (struct task){task->number ? task->number : survey->tasks.all->len, *thread, walker->location};
    return task;
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct survey *survey = self;
    survey->task = find_task(survey, walker, walker->thread.process, &walker->thread);
}

static uint64_t place_of(const struct walker *walker, int32_t cpu)
{
    return (uint64_t)walker->location->host_index << 32 | (uint32_t)cpu;
}

static void end_delay(struct survey *survey, uint64_t time)
{
    if (!survey->waiting.task)
        return;
    survey->waiting.delay_ns = time_range_overlap(survey->range, survey->waiting.time, time);
    sorter_add(survey->moments, &survey->waiting);
    survey->waiting.task = 0;
}

/* Only at the end of a turn is it certain that it was one, and on which CPU. */
static void end_turn(struct survey *survey, const struct walker *walker)
{
    if (survey->notes_turns && walker_has_run(walker) &&
        time_range_contains(survey->range, walker->state_since))
        sorter_add(survey->moments, &(struct moment){walker->state_since, place_of(walker, walker->cpu),
                                                     .task = survey->task->number, .kind = TURN_BEGAN});
}

/* A CPU's own timeline also names kernel threads that were not recorded. */
static void on_call_enter(void *self, const struct walker *walker, const struct trace_context *context)
{
    struct survey *survey = self;
    const struct trace_region *region = context->region;
    if (!survey->notes_turns || walker->location->cpu == TRACE_ABSENT ||
        !g_str_equal(region->binary, TASKS_GROUP) || g_str_equal(region->name, UNRECORDED) ||
        !time_range_contains(survey->range, walker->time))
        return;
    const struct task *task =
        find_task(survey, walker, region->index,
                  &(struct trace_thread){.pid = TRACE_ABSENT, .tid = TRACE_ABSENT, .comm = region->name});
    sorter_add(survey->moments, &(struct moment){walker->time, place_of(walker, walker->location->cpu),
                                                 .task = task->number, .kind = TURN_ON_TIMELINE});
}

static void on_state_change(void *self, const struct walker *walker, const struct trace_context *wait)
{
    struct survey *survey = self;
    if (!walker->in_thread)
        return;
    end_delay(survey, walker->time);
    end_turn(survey, walker);
    if (survey->notes_victims && wait_state(wait) == THREAD_RUNNABLE && walker_has_run(walker) &&
        time_range_contains(survey->range, walker->time))
        survey->waiting = (struct moment){walker->time, place_of(walker, walker->cpu),
                                          .task = survey->task->number, .kind = PREEMPTED};
}

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    end_delay(self, walker->time);
    end_turn(self, walker);
}

static bool collect_moments(struct survey *survey, struct reader *reader, GError **error)
{
    static const struct walker_visitor visitor = {.thread_begin = on_thread_begin,
                                                  .thread_end = on_thread_end,
                                                  .state_change = on_state_change,
                                                  .call_enter = on_call_enter};
    /* A selection of threads chooses the victims only, so then their preemptors take a visit of their own. */
    const struct trace_selection *selection = reader_selection(reader);
    survey->notes_victims = true;
    survey->notes_turns = !trace_selection_picks_threads(selection);
    bool is_read = walker_run(reader, survey->range, &visitor, survey, error);
    if (!is_read || survey->notes_turns)
        return is_read;
    survey->notes_victims = false;
    survey->notes_turns = true;
    reader_select(reader, NULL);
    is_read = walker_run(reader, survey->range, &visitor, survey, error);
    reader_select(reader, selection);
    return is_read;
}

static const struct task *task_of(const struct survey *survey, const struct moment *moment)
{
    return moment->task ? survey->tasks.all->pdata[moment->task - 1] : NULL;
}

static void add_preemption(struct survey *survey, const struct moment *victim, const struct task *preemptor)
{
    if (!victim->task)
        return;
    preemptor = preemptor == task_of(survey, victim) ? NULL : preemptor;
    struct pair *pair = rows_find(&survey->pairs, (uintptr_t)preemptor, victim->task);
    *pair = (struct pair){task_of(survey, victim), preemptor, pair->count + 1,
                          pair->delay_ns + victim->delay_ns, MAX(pair->longest_ns, victim->delay_ns)};
    survey->count++;
}

/* Takes all that happened at the earliest time and place that is left. */
static void match_next(struct survey *survey)
{
    const struct moment *next = sorter_peek(survey->moments);
    const struct moment first = *next;
    struct moment victim = {0}, turn = {0};
    for (; next && next->time == first.time && next->place == first.place;
         next = sorter_peek(survey->moments)) {
        if (next->kind == PREEMPTED) {
            add_preemption(survey, &victim, NULL);
            victim = *next;
        } else if (!turn.task || turn.task == victim.task ||
                   (next->kind == TURN_BEGAN && next->task != victim.task)) {
            turn = *next;
        }
        sorter_pop(survey->moments);
    }
    add_preemption(survey, &victim, task_of(survey, &turn));
}

static struct table *tabulate(const struct survey *survey, const struct trace *trace)
{
    static const struct column columns[] = {
        {"delay_s", COLUMN_SECONDS},       {"preemptions", COLUMN_INTEGER},   {"max_delay_us", COLUMN_REAL},
        {"preemptor_pid", COLUMN_INTEGER}, {"preemptor_tid", COLUMN_INTEGER}, {"preemptor", COLUMN_TEXT}};
    struct table *table = table_new(NULL, 0);
    worker_add_columns(table, trace, CENSUS_THREADS);
    size_t first = table->column_count;
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        table_add_column(table, columns[i], columns[i].name);
    for (guint i = 0; i < survey->pairs.all->len; i++) {
        const struct pair *pair = survey->pairs.all->pdata[i];
        const struct task *preemptor = pair->preemptor;
        struct cell row[WORKER_COLUMNS_MAX + G_N_ELEMENTS(columns)];
        struct cell *next =
            worker_fill_cells(row, &pair->victim->identity, pair->victim->location, CENSUS_THREADS);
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
                              survey->count);
    return table;
}

static bool refuse_scratch(int failure, GError **error)
{
    return fail(error,
                "cannot sort the switches in %s: %s.\nFree some space, or set TMPDIR to another folder.",
                g_get_tmp_dir(), g_strerror(failure));
}

static bool match_all(struct survey *survey, GError **error)
{
    while (sorter_peek(survey->moments))
        match_next(survey);
    int failure = sorter_failure(survey->moments);
    return !failure || refuse_scratch(failure, error);
}

struct table *preemptions_tabulate(struct reader *reader, struct time_range range, GError **error)
{
    int scratch = io_open_scratch(g_get_tmp_dir());
    if (scratch < 0) {
        refuse_scratch(errno, error);
        return NULL;
    }
    struct survey survey = {range, .moments = sorter_new(scratch, sizeof(struct moment), MOMENTS_IN_MEMORY),
                            .tasks = rows_new(sizeof(struct task)), .pairs = rows_new(sizeof(struct pair))};
    struct table *table = collect_moments(&survey, reader, error) && match_all(&survey, error)
                              ? tabulate(&survey, reader_trace(reader))
                              : NULL;
    sorter_free(survey.moments);
    rows_clear(&survey.tasks);
    rows_clear(&survey.pairs);
    return table;
}
