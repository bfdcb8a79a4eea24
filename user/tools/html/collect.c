/* Follows each location's states, calls and samples into the lanes of its row. */
#include "tools/html/collect.h"

#include <inttypes.h>
#include <math.h>

#include "base/pair_map.h"
#include "base/units.h"
#include "format/kernel_names.h"
#include "tools/html/collect_parts.h"
#include "trace/message_totals.h"

struct page_collector {
    struct model *model;
    struct series_collector *series;
    struct io_collector io;
    struct filtered_reader filtered;
    uint32_t lasted, continues, recursive; /* attributes */
    bool has_cpu_locations;
    struct pair_map cpu_rows; /* from a host and a CPU to the row's index plus one */

    const struct walker *walker;
    uint64_t activity_since;
    bool in_gap;
    uint64_t gap_since;
    uint32_t thread_key;
    struct page_row *cpu_row; /* where the thread runs; NULL when unknown */
    uint64_t cpu_since;
};

static struct page_row *own_row(const struct page_collector *collector)
{
    return model_row(collector->model, collector->walker->location);
}

/* Of the event at hand; 0 where it lacks the attribute. */
static uint64_t number(const struct page_collector *collector, uint32_t attribute)
{
    int64_t value = reader_number(collector->model->reader, attribute, 0);
    return (uint64_t)MAX(value, 0);
}

static uint32_t state_key(const struct page_collector *collector, enum thread_state state)
{
    return state == THREAD_RUNNING && collector->model->trace->lacks_scheduling ? CATEGORY_ALIVE : state;
}

static void on_stay(void *self, G_GNUC_UNUSED const struct walker *walker, const struct stay *stay)
{
    struct page_collector *collector = self;
    lane_add(model_lane(collector->model, own_row(collector), LANE_STATES),
             (struct piece){stay->span.from, stay->span.to, round(stay->seconds * NS_PER_S),
                            state_key(collector, stay->state), .count = 1});
}

/* The innermost call, of which there must be one. */
static uint32_t call_key(const struct page_collector *collector, enum thread_state state)
{
    uint32_t key = labels_region_key(collector->model->labels,
                                     walker_innermost_call(collector->walker)->context->region);
    return state == THREAD_SLEEPING ? labels_asleep_key(collector->model->labels, key) : key;
}

/* Before anything changes what the row is busy with. */
static void end_activity(struct page_collector *collector, uint64_t time)
{
    const struct walker *walker = collector->walker;
    struct page_row *row = own_row(collector);
    uint64_t since = collector->activity_since;
    collector->activity_since = time;
    if (since == time)
        return;
    if (walker->call_count)
        model_add_span(collector->model, row, LANE_ACTIVITY, since, time, call_key(collector, walker->state));
    else if (row->lanes[LANE_ACTIVITY] && walker->in_thread && !walker->is_aggregate)
        model_add_span(collector->model, row, LANE_ACTIVITY, since, time,
                       state_key(collector, walker->state));
}

/* Up to a row's first call its activity is its states, and most rows never make one. */
static void begin_activities(struct page_collector *collector, const struct walker *walker)
{
    struct page_row *row = own_row(collector);
    if (row->lanes[LANE_ACTIVITY])
        return;
    if (row->lanes[LANE_STATES])
        row->lanes[LANE_ACTIVITY] = lane_copy(row->lanes[LANE_STATES]);
    else
        model_lane(collector->model, row, LANE_ACTIVITY);
    collector->activity_since = walker->in_thread ? walker->state_since : walker->time;
}

static void end_stay_on_cpu(struct page_collector *collector, uint64_t time)
{
    if (collector->cpu_row && collector->walker->state == THREAD_RUNNING && collector->cpu_since < time)
        model_add_span(collector->model, collector->cpu_row, LANE_ACTIVITY, collector->cpu_since, time,
                       collector->thread_key);
    collector->cpu_since = time;
}

static void on_cpu_change(void *self, const struct walker *walker, int32_t cpu)
{
    struct page_collector *collector = self;
    if (collector->has_cpu_locations || !walker->in_thread)
        return;
    end_stay_on_cpu(collector, walker->time);
    const char *host = walker->location->host;
    GPtrArray *rows = collector->model->rows;
    uint32_t *index = pair_map_claim(&collector->cpu_rows, (uintptr_t)host, (uint32_t)cpu);
    if (!*index) {
        model_add_row(collector->model, host, cpu);
        *index = rows->len;
    }
    collector->cpu_row = rows->pdata[*index - 1];
}

/* `lasted` is the call's whole length, if it began before the archive and that is known; otherwise 0. */
static void leave_call(struct page_collector *collector, uint32_t depth, uint64_t time, uint64_t lasted,
                       bool continues)
{
    struct model *model = collector->model;
    const struct walker *walker = collector->walker;
    const struct walker_call *call = &walker->calls[depth];
    end_activity(collector, time);
    io_leave_call(&collector->io, continues);
    if (walker->location->cpu != TRACE_ABSENT)
        return;
    uint32_t key = labels_region_key(model->labels, call->context->region);
    unsigned kind = (call->is_recursive ? CALL_RECURSIVE : 0) | (continues ? CALL_CONTINUES : 0);
    uint64_t start = MIN(call->since, MAX(time - MIN(lasted, time), walker->thread_since));
    model_add_whole(model, own_row(collector), depth < DEEPEST_CALL ? LANE_CALLS + depth : LANE_DEEP_CALLS,
                    piece_of_span(start, time, labels_call_key(model->labels, key, kind)));
    /* The part before the archive adds to the mean alone, as the time of a recursive call does. */
    if (lasted > time - start)
        model_add_whole(model, own_row(collector), LANE_DEEP_CALLS,
                        (struct piece){start, time, (double)(lasted - (time - start)),
                                       labels_call_key(model->labels, key, kind | CALL_RECURSIVE),
                                       .count = 0});
}

static void leave_open_calls(struct page_collector *collector, uint64_t time)
{
    for (uint32_t depth = collector->walker->call_count; depth-- > 0;)
        leave_call(collector, depth, time, 0, false);
}

static void end_gap(struct page_collector *collector, uint64_t time)
{
    if (collector->in_gap)
        model_add_span(collector->model, own_row(collector), LANE_GAPS, collector->gap_since, time, 0);
    collector->in_gap = false;
}

static void on_gap(void *self, const struct walker *walker, bool begins)
{
    struct page_collector *collector = self;
    end_gap(collector, walker->time);
    collector->in_gap = begins;
    collector->gap_since = walker->time;
}

static void on_location_begin(void *self, const struct walker *walker)
{
    struct page_collector *collector = self;
    collector->walker = walker;
    collector->activity_since = 0;
    series_restart(collector->series, walker);
    io_restart(&collector->io, walker->location);
}

static void on_location_end(void *self, const struct walker *walker)
{
    struct page_collector *collector = self;
    leave_open_calls(collector, collector->activity_since);
    end_gap(collector, walker->trace->length_ns);
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct page_collector *collector = self;
    const struct trace_thread *thread = &walker->thread;
    g_autofree char *name = thread->tid == TRACE_ABSENT
                                ? g_strdup(thread->comm)
                                : g_strdup_printf("%s (%" PRId64 ")", thread->comm, thread->tid);
    /* Rows are made at their first use, and this one is to precede those of the CPUs that it runs on. */
    own_row(collector);
    collector->activity_since = walker->time;
    collector->thread_key = labels_key(collector->model->labels, name, TASKS_GROUP, CATEGORY_TASK);
    if (!g_str_has_prefix(walker->location->group_name, thread->process_comm)) {
        g_autofree char *process = g_strdup_printf("%s (%" PRId64 ")", thread->process_comm, thread->pid);
        labels_set_process(collector->model->labels, collector->thread_key, process);
    }
    io_begin_thread(&collector->io, walker->time);
    series_restart(collector->series, walker);
}

/* As in the view `threads`, the kernel's count holds for a thread whose whole life is in the range. */
static void add_cpu_excess(struct page_collector *collector, const struct trace_thread_end *end)
{
    const struct walker *walker = collector->walker;
    if (!walker_cpu_time_applies(walker, end) || walker->trace->lacks_scheduling)
        return;
    double excess = (double)end->cpu_ns - (double)walker->spent_ns[THREAD_RUNNING];
    model_add_whole(collector->model, own_row(collector), LANE_CPU_EXCESS,
                    (struct piece){walker->thread_since, walker->time, excess, 0, .count = 1});
}

static void on_thread_end(void *self, const struct walker *walker, const struct trace_thread_end *end)
{
    struct page_collector *collector = self;
    leave_open_calls(collector, walker->time);
    end_activity(collector, walker->time);
    end_stay_on_cpu(collector, walker->time);
    add_cpu_excess(collector, end);
    model_add_span(collector->model, own_row(collector), LANE_THREADS, walker->thread_since, walker->time,
                   collector->thread_key);
    collector->cpu_row = NULL;
}

static void on_state_change(void *self, const struct walker *walker, const struct trace_context *wait)
{
    struct page_collector *collector = self;
    if (!walker->in_thread)
        return;
    if (!walker->call_count || call_key(collector, wait_state(wait)) != call_key(collector, walker->state))
        end_activity(collector, walker->time);
    end_stay_on_cpu(collector, walker->time);
}

static void on_call_enter(void *self, const struct walker *walker, const struct trace_context *context)
{
    struct page_collector *collector = self;
    begin_activities(collector, walker);
    end_activity(collector, walker->time);
    /* Labels are numbered in the order in which their calls begin. */
    labels_region_key(collector->model->labels, context->region);
}

static void on_call_leave(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct walker_call *call)
{
    struct page_collector *collector = self;
    leave_call(collector, walker->call_count - 1, walker->time, number(collector, collector->lasted),
               number(collector, collector->continues));
}

static void on_sample(void *self, const struct walker *walker, const struct trace_context *context,
                      const struct trace_generator *generator, double weight)
{
    struct page_collector *collector = self;
    struct model *model = collector->model;
    /* Time and different events do not add up, so where an archive has several, the first event is shown. */
    if (model->event && !g_str_equal(generator->event, model->event))
        return;
    weight *= generator->counts_time ? NS_PER_S : 1;
    weight = weight > 0 ? round(MIN(weight, 0x1p52)) : 0;
    uint32_t index = trace_context_index(model->trace, context);
    model->sampled[index].weight += weight;
    model->sampled[index].count++;
    lane_add(model_lane(model, own_row(collector), LANE_SAMPLES),
             (struct piece){walker->time, walker->time, weight, index, .count = 1});
}

static void add_filtered_calls(struct page_collector *collector, uint64_t time,
                               const struct filtered_calls *calls)
{
    struct model *model = collector->model;
    uint64_t age = (uint64_t)MAX(reader_number(model->reader, collector->filtered.age, 0), 0);
    uint64_t last = time - MIN(time, age);
    uint32_t key = labels_region_key(model->labels, calls->region);
    uint64_t recursive_ns = MIN(number(collector, collector->recursive), calls->total_ns);
    uint64_t untimed = MIN(calls->untimed, calls->count);
    model_add_whole(model, own_row(collector), LANE_TALLIES,
                    (struct piece){last, last, (double)(calls->total_ns - recursive_ns), key,
                                   .count = MIN(calls->count - untimed, PIECE_COUNT_MAX)});
    if (recursive_ns)
        model_add_whole(model, own_row(collector), LANE_TALLIES,
                        (struct piece){last, last, (double)recursive_ns,
                                       labels_call_key(model->labels, key, CALL_RECURSIVE), .count = 0});
    if (untimed)
        model_add_whole(model, own_row(collector), LANE_TALLIES,
                        (struct piece){last, last, 0, labels_call_key(model->labels, key, CALL_UNTIMED),
                                       .count = MIN(untimed, PIECE_COUNT_MAX)});
    io_read_filtered(&collector->io, last, calls);
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct page_collector *collector = self;
    const char *name = metric->member_count ? metric->members[0]->name : "";
    struct filtered_calls calls;
    bool gives_cpu = metric->member_count == 1 && g_str_equal(name, "CPU");
    if (g_str_equal(name, FILTERED_CALLS)) {
        if (filtered_read(&collector->filtered, walker->time, metric, values, &calls))
            add_filtered_calls(collector, walker->time, &calls);
    } else if (!gives_cpu && !metric_is_message_totals(metric) && !g_str_equal(name, FILTERED_WAITS) &&
               !g_str_equal(name, DETACHED_METRIC)) {
        series_read(collector->series, metric, values);
    }
}

static void on_io(void *self, const struct walker *walker, const struct trace_io *io)
{
    struct page_collector *collector = self;
    const struct walker_call *call = walker_innermost_call(walker);
    /* For a call that began before the recording, the file is known only at its end. */
    io_read(&collector->io, walker->time, call ? call->since : walker->time, io);
}

static bool has_cpu_locations(const struct trace *trace)
{
    for (guint i = 0; i < trace->locations->len; i++)
        if (((const struct trace_location *)trace->locations->pdata[i])->cpu != TRACE_ABSENT)
            return true;
    return false;
}

bool collect_events(struct reader *reader, struct model *model, GError **error)
{
    static const struct walker_visitor visitor = {.location_begin = on_location_begin,
                                                  .location_end = on_location_end,
                                                  .thread_begin = on_thread_begin,
                                                  .thread_end = on_thread_end,
                                                  .state_change = on_state_change,
                                                  .stay = on_stay,
                                                  .cpu_change = on_cpu_change,
                                                  .call_enter = on_call_enter,
                                                  .call_leave = on_call_leave,
                                                  .sample = on_sample,
                                                  .metric = on_metric,
                                                  .io = on_io,
                                                  .gap = on_gap};
    struct page_collector collector = {
        .model = model,
        .series = series_collector_new(model),
        .lasted = reader_attribute(reader, "lasted"),
        .continues = reader_attribute(reader, "continues"),
        .recursive = reader_attribute(reader, "recursive"),
        .has_cpu_locations = has_cpu_locations(model->trace),
    };
    io_collector_init(&collector.io, model);
    /* A tally after the range may have bytes within it. */
    filtered_reader_init(&collector.filtered, reader, WHOLE_ARCHIVE);
    bool is_read = walker_run(reader, model->range, &visitor, &collector, error);
    io_collector_clear(&collector.io);
    series_collector_free(collector.series);
    pair_map_clear(&collector.cpu_rows);
    return is_read;
}
