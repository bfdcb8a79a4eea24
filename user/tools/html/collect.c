/* Follows each location's states, calls and samples into the lanes of its row. */
#include "tools/html/collect.h"

#include <inttypes.h>
#include <math.h>

#include "base/pair_map.h"
#include "base/units.h"
#include "format/kernel_names.h"
#include "tools/html/collect_parts.h"
#include "trace/state_clock.h"

enum {
    HIGHEST_CPU = UINT16_MAX
};

struct open_call {
    uint64_t start;
    uint32_t key;
    uint32_t region;
};

struct collector {
    struct model *model;
    struct series_collector *series;
    struct io_collector io;
    struct filtered_reader filtered;
    uint32_t lasted, continues, recursive; /* attributes */
    bool has_cpu_locations;
    struct pair_map cpu_rows; /* from a host and a CPU to the row's index plus one */

    const struct trace_location *location;
    GArray *open_calls;
    uint32_t *open_by_region;
    uint64_t activity_since;
    bool in_gap;
    uint64_t gap_since;
    bool in_thread;
    uint32_t thread_key;
    uint64_t thread_since;
    struct state_clock clock;
    struct row *cpu_row; /* where the thread runs; NULL when unknown */
    uint64_t cpu_since;
};

static struct row *own_row(const struct collector *collector)
{
    return model_row(collector->model, collector->location);
}

/* Of the event at hand; 0 where it lacks the attribute. */
static uint64_t number(const struct collector *collector, uint32_t attribute)
{
    int64_t value = reader_number(collector->model->reader, attribute, 0);
    return (uint64_t)MAX(value, 0);
}

static uint32_t state_key(const struct collector *collector, enum thread_state state)
{
    return state == THREAD_RUNNING && collector->model->trace->lacks_scheduling ? CATEGORY_ALIVE : state;
}

static void on_stretch(void *self, enum thread_state state, struct time_range stretch, double seconds)
{
    struct collector *collector = self;
    lane_add(model_lane(collector->model, own_row(collector), LANE_STATES),
             (struct piece){stretch.from, stretch.to, round(seconds * NS_PER_S), state_key(collector, state),
                            .count = 1});
}

/* The innermost call, of which there must be one. */
static uint32_t call_key(const struct collector *collector, enum thread_state state)
{
    const GArray *calls = collector->open_calls;
    uint32_t key = g_array_index(calls, struct open_call, calls->len - 1).key;
    return state == THREAD_SLEEPING ? labels_asleep_key(collector->model->labels, key) : key;
}

/* Before anything changes what the row is busy with. */
static void end_activity(struct collector *collector, uint64_t time)
{
    const GArray *calls = collector->open_calls;
    struct row *row = own_row(collector);
    uint64_t since = collector->activity_since;
    collector->activity_since = time;
    if (since == time)
        return;
    if (calls->len)
        model_add_span(collector->model, row, LANE_ACTIVITY, since, time,
                       call_key(collector, collector->clock.state));
    else if (row->lanes[LANE_ACTIVITY] && collector->in_thread && !collector->clock.stands_in)
        model_add_span(collector->model, row, LANE_ACTIVITY, since, time,
                       state_key(collector, collector->clock.state));
}

/* Up to a row's first call its activity is its states, and most rows never make one. */
static void begin_activities(struct collector *collector, uint64_t time)
{
    struct row *row = own_row(collector);
    if (row->lanes[LANE_ACTIVITY])
        return;
    if (row->lanes[LANE_STATES])
        row->lanes[LANE_ACTIVITY] = lane_copy(row->lanes[LANE_STATES]);
    else
        model_lane(collector->model, row, LANE_ACTIVITY);
    collector->activity_since = collector->in_thread ? collector->clock.since : time;
}

static void end_stay_on_cpu(struct collector *collector, uint64_t time)
{
    if (collector->cpu_row && collector->clock.state == THREAD_RUNNING && collector->cpu_since < time)
        model_add_span(collector->model, collector->cpu_row, LANE_ACTIVITY, collector->cpu_since, time,
                       collector->thread_key);
    collector->cpu_since = time;
}

static void move_to_cpu(struct collector *collector, uint64_t time, double cpu)
{
    if (collector->has_cpu_locations || !collector->in_thread || !(cpu >= 0 && cpu <= HIGHEST_CPU))
        return;
    end_stay_on_cpu(collector, time);
    const char *host = collector->location->host;
    GPtrArray *rows = collector->model->rows;
    uint32_t *index = pair_map_claim(&collector->cpu_rows, (uintptr_t)host, (uint32_t)cpu);
    if (!*index) {
        model_add_row(collector->model, host, (int32_t)cpu);
        *index = rows->len;
    }
    collector->cpu_row = rows->pdata[*index - 1];
}

/* `lasted` is the call's whole length, if it began before the archive and that is known; otherwise 0. */
static void leave_call(struct collector *collector, uint64_t time, uint64_t lasted, bool continues)
{
    struct model *model = collector->model;
    end_activity(collector, time);
    guint depth = --collector->open_calls->len;
    struct open_call call = g_array_index(collector->open_calls, struct open_call, depth);
    unsigned kind =
        (--collector->open_by_region[call.region] ? CALL_RECURSIVE : 0) | (continues ? CALL_CONTINUES : 0);
    io_leave_call(&collector->io, continues);
    if (collector->location->cpu != TRACE_ABSENT)
        return;
    uint64_t start = MIN(call.start, MAX(time - MIN(lasted, time), collector->thread_since));
    model_add_whole(model, own_row(collector), depth < DEEPEST_CALL ? LANE_CALLS + depth : LANE_DEEP_CALLS,
                    piece_of_span(start, time, labels_call_key(model->labels, call.key, kind)));
    /* The part before the archive adds to the mean alone, as the time of a recursive call does. */
    if (lasted > time - start)
        model_add_whole(model, own_row(collector), LANE_DEEP_CALLS,
                        (struct piece){start, time, (double)(lasted - (time - start)),
                                       labels_call_key(model->labels, call.key, kind | CALL_RECURSIVE),
                                       .count = 0});
}

static void on_gap(void *self, uint64_t time, bool begins)
{
    struct collector *collector = self;
    if (collector->in_gap)
        model_add_span(collector->model, own_row(collector), LANE_GAPS, collector->gap_since, time, 0);
    collector->in_gap = begins;
    collector->gap_since = time;
}

static void on_location_begin(void *self, const struct trace_location *location)
{
    struct collector *collector = self;
    collector->location = location;
    collector->activity_since = 0;
    series_restart(collector->series, location, 0);
    io_restart(&collector->io, location);
}

static void on_location_end(void *self, const struct trace_location *location G_GNUC_UNUSED)
{
    struct collector *collector = self;
    while (collector->open_calls->len)
        leave_call(collector, collector->activity_since, 0, false);
    on_gap(collector, collector->model->trace->length_ns, false);
}

static void on_thread_begin(void *self, uint64_t time, const struct trace_thread *thread)
{
    struct collector *collector = self;
    g_autofree char *name = thread->tid == TRACE_ABSENT
                                ? g_strdup(thread->comm)
                                : g_strdup_printf("%s (%" PRId64 ")", thread->comm, thread->tid);
    end_activity(collector, time);
    collector->thread_key = labels_key(collector->model->labels, name, TASKS_GROUP, CATEGORY_TASK);
    if (!g_str_has_prefix(collector->location->group_name, thread->process_comm)) {
        g_autofree char *process = g_strdup_printf("%s (%" PRId64 ")", thread->process_comm, thread->pid);
        labels_set_process(collector->model->labels, collector->thread_key, process);
    }
    io_begin_thread(&collector->io, time);
    collector->thread_since = time;
    collector->in_thread = true;
    state_clock_start(&collector->clock, collector->model->range, time, thread);
    collector->clock.observe = on_stretch;
    collector->clock.observer = collector;
    series_restart(collector->series, collector->location, time);
}

/* As in the view `threads`, the kernel's count holds for a thread whose whole life is in the range. */
static void add_cpu_excess(struct collector *collector, uint64_t time, const struct trace_thread_end *end)
{
    struct model *model = collector->model;
    if (end->cpu_ns == TRACE_ABSENT || model->trace->lacks_scheduling ||
        collector->thread_since < model->range.from || time > model->range.to)
        return;
    double excess = (double)end->cpu_ns - (double)collector->clock.spent_ns[THREAD_RUNNING];
    model_add_whole(model, own_row(collector), LANE_CPU_EXCESS,
                    (struct piece){collector->thread_since, time, excess, 0, .count = 1});
}

static void on_thread_end(void *self, uint64_t time, const struct trace_thread_end *end)
{
    struct collector *collector = self;
    while (collector->open_calls->len)
        leave_call(collector, time, 0, false);
    end_activity(collector, time);
    end_stay_on_cpu(collector, time);
    state_clock_stop(&collector->clock, time);
    add_cpu_excess(collector, time, end);
    model_add_span(collector->model, own_row(collector), LANE_THREADS, collector->thread_since, time,
                   collector->thread_key);
    collector->in_thread = false;
    collector->cpu_row = NULL;
}

static void change_state(struct collector *collector, uint64_t time, const struct trace_context *context,
                         enum thread_state state)
{
    if (!collector->in_thread)
        return;
    if (!collector->open_calls->len ||
        call_key(collector, state) != call_key(collector, collector->clock.state))
        end_activity(collector, time);
    end_stay_on_cpu(collector, time);
    (state == THREAD_RUNNING ? state_clock_leave : state_clock_enter)(&collector->clock, time, context);
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct collector *collector = self;
    series_enter(collector->series, time, context);
    if (context->region->state != THREAD_RUNNING) {
        change_state(collector, time, context, context->region->state);
        return;
    }
    begin_activities(collector, time);
    end_activity(collector, time);
    struct open_call call = {time, labels_region_key(collector->model->labels, context->region),
                             context->region->index};
    g_array_append_val(collector->open_calls, call);
    collector->open_by_region[call.region]++;
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    struct collector *collector = self;
    series_leave(collector->series, time, context);
    if (context->region->state != THREAD_RUNNING)
        change_state(collector, time, context, THREAD_RUNNING);
    else if (collector->open_calls->len)
        leave_call(collector, time, number(collector, collector->lasted),
                   number(collector, collector->continues));
}

static void on_sample(void *self, uint64_t time, const struct trace_context *context,
                      const struct trace_generator *generator, double weight)
{
    struct collector *collector = self;
    struct model *model = collector->model;
    if (!time_range_contains(model->range, time))
        return;
    /* Time and different events do not add up, so where an archive has several, the first event is shown. */
    if (model->event && !g_str_equal(generator->event, model->event))
        return;
    weight *= generator->counts_time ? NS_PER_S : 1;
    weight = weight > 0 ? round(MIN(weight, 0x1p52)) : 0;
    uint32_t index = trace_context_index(model->trace, context);
    model->sampled[index].weight += weight;
    model->sampled[index].count++;
    lane_add(model_lane(model, own_row(collector), LANE_SAMPLES),
             (struct piece){time, time, weight, index, .count = 1});
}

static void add_filtered_calls(struct collector *collector, uint64_t time, const struct filtered_calls *calls)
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

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct collector *collector = self;
    const char *name = metric->member_count ? metric->members[0]->name : "";
    struct filtered_calls calls;
    if (metric->member_count == 1 && g_str_equal(name, "CPU")) {
        move_to_cpu(collector, time, values[0]);
    } else if (g_str_equal(name, FILTERED_CALLS)) {
        if (filtered_read(&collector->filtered, time, metric, values, &calls))
            add_filtered_calls(collector, time, &calls);
    } else if (g_str_equal(name, FILTERED_WAITS)) {
        if (collector->in_thread)
            state_clock_add_totals(&collector->clock, time, metric, values);
    } else if (!g_str_equal(name, DETACHED_METRIC)) {
        series_read(collector->series, time, metric, values);
    }
}

static void on_io(void *self, uint64_t time, const struct trace_io *io)
{
    struct collector *collector = self;
    const GArray *calls = collector->open_calls;
    /* For a call that began before the recording, the file is known only at its end. */
    io_read(&collector->io, time,
            calls->len ? g_array_index(calls, struct open_call, calls->len - 1).start : time, io);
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
    static const struct trace_visitor visitor = {
        .location_begin = on_location_begin,
        .location_end = on_location_end,
        .thread_begin = on_thread_begin,
        .thread_end = on_thread_end,
        .enter = on_enter,
        .leave = on_leave,
        .sample = on_sample,
        .metric = on_metric,
        .io = on_io,
        .gap = on_gap,
    };
    struct collector collector = {
        .model = model,
        .series = series_collector_new(model),
        .lasted = reader_attribute(reader, "lasted"),
        .continues = reader_attribute(reader, "continues"),
        .recursive = reader_attribute(reader, "recursive"),
        .has_cpu_locations = has_cpu_locations(model->trace),
        .open_calls = g_array_new(FALSE, FALSE, sizeof(struct open_call)),
        .open_by_region = g_new0(uint32_t, model->trace->regions->len + 1),
    };
    io_collector_init(&collector.io, model);
    /* A tally after the range may have bytes within it. */
    filtered_reader_init(&collector.filtered, reader, WHOLE_ARCHIVE);
    bool is_read = reader_visit(reader, &visitor, &collector, error);
    io_collector_clear(&collector.io);
    series_collector_free(collector.series);
    pair_map_clear(&collector.cpu_rows);
    g_array_unref(collector.open_calls);
    g_free(collector.open_by_region);
    return is_read;
}
