#include "features/sched/preemptions.h"

#include <errno.h>
#include <inttypes.h>

#include "base/io.h"
#include "base/message.h"
#include "base/sorter.h"
#include "format/kernel_names.h"
#include "report/rows.h"
#include "report/thread_census.h"
#include "trace/thread_runs.h"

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

    const struct trace_location *location;
    const struct task *task;
    struct thread_run run;
    struct moment waiting; /* a preemption whose delay lasts */
};

static void on_location(void *self, const struct trace_location *location)
{
    struct survey *survey = self;
    survey->location = location;
    survey->task = NULL;
}

static const struct task *find_task(struct survey *survey, uint64_t key, const struct trace_thread *thread)
{
    struct task *task = rows_find(&survey->tasks, key, (uint32_t)thread->tid);
    *task = (struct task){task->number ? task->number : survey->tasks.all->len, *thread, survey->location};
    return task;
}

static void on_thread_begin(void *self, uint64_t time, const struct trace_thread *thread)
{
    struct survey *survey = self;
    survey->task = find_task(survey, thread->process, thread);
    survey->run = thread_run_begin(time);
}

static void on_metric(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_metric *metric,
                      const double *values)
{
    thread_run_read_cpu(&((struct survey *)self)->run, metric, values);
}

static uint64_t place_of(const struct survey *survey, int32_t cpu)
{
    return (uint64_t)survey->location->host_index << 32 | (uint32_t)cpu;
}

static struct moment moment_at(const struct survey *survey, uint64_t time, enum moment_kind kind)
{
    return (struct moment){time, place_of(survey, survey->run.cpu), .task = survey->task->number,
                           .kind = kind};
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
static void end_turn(struct survey *survey, uint64_t time)
{
    if (!survey->notes_turns || !thread_run_has_run(&survey->run, time) ||
        !time_range_contains(survey->range, survey->run.since))
        return;
    struct moment turn = moment_at(survey, survey->run.since, TURN_BEGAN);
    sorter_add(survey->moments, &turn);
}

/* A CPU's own timeline also names kernel threads that were not recorded. */
static void note_timeline(struct survey *survey, uint64_t time, const struct trace_region *region)
{
    if (!survey->notes_turns || survey->location->cpu == TRACE_ABSENT ||
        !g_str_equal(region->binary, TASKS_GROUP) || g_str_equal(region->name, UNRECORDED) ||
        !time_range_contains(survey->range, time))
        return;
    const struct task *task =
        find_task(survey, region->index,
                  &(struct trace_thread){.pid = TRACE_ABSENT, .tid = TRACE_ABSENT, .comm = region->name});
    sorter_add(survey->moments, &(struct moment){time, place_of(survey, survey->location->cpu),
                                                 .task = task->number, .kind = TURN_ON_TIMELINE});
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct survey *survey = self;
    enum thread_state state = context->region->state;
    if (state == THREAD_RUNNING) {
        note_timeline(survey, time, context->region);
    } else if (survey->task) {
        end_turn(survey, time);
        if (survey->notes_victims && state == THREAD_RUNNABLE && thread_run_has_run(&survey->run, time) &&
            time_range_contains(survey->range, time))
            survey->waiting = moment_at(survey, time, PREEMPTED);
        thread_run_change(&survey->run, time, state);
    }
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    struct survey *survey = self;
    if (context->region->state == THREAD_RUNNING)
        return;
    end_delay(survey, time);
    thread_run_change(&survey->run, time, THREAD_RUNNING);
}

static void on_thread_end(void *self, uint64_t time, G_GNUC_UNUSED const struct trace_thread_end *end)
{
    end_delay(self, time);
    end_turn(self, time);
}

static bool collect_moments(struct survey *survey, struct reader *reader, GError **error)
{
    static const struct trace_visitor visitor = {.location_begin = on_location,
                                                 .thread_begin = on_thread_begin,
                                                 .thread_end = on_thread_end,
                                                 .enter = on_enter,
                                                 .leave = on_leave,
                                                 .metric = on_metric};
    /* A selection of threads chooses the victims only, so then their preemptors take a visit of their own. */
    const struct trace_selection *selection = reader_selection(reader);
    survey->notes_victims = true;
    survey->notes_turns = !trace_selection_picks_threads(selection);
    bool is_read = reader_visit(reader, &visitor, survey, error);
    if (!is_read || survey->notes_turns)
        return is_read;
    survey->notes_victims = false;
    survey->notes_turns = true;
    reader_select(reader, NULL);
    is_read = reader_visit(reader, &visitor, survey, error);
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
