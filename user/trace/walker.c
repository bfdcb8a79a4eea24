#include "trace/walker.h"

#include "base/units.h"
#include "format/call_names.h"

/* The members of the metric FILTERED_WAITS. */
enum {
    TOTALS_THREADS = 1,
    TOTALS_SPAN,
    TOTALS_STATES, /* in the order of enum thread_state */
    TOTALS_MEMBERS = TOTALS_STATES + THREAD_STATE_COUNT,
};

struct walker_private {
    struct walker walker;
    const struct walker_client *clients;
    const struct walker_client *clients_end;
    bool wants_stays;
    uint32_t call_capacity;
    uint32_t *open_by_region;
    uint64_t unshown_ns; /* waits that the thread's timeline shows as running */
};

#define TELL(walk, event, ...)                                                                         \
    for (const struct walker_client *client = (walk)->clients; client < (walk)->clients_end; client++) \
        if (client->visitor.event)                                                                     \
    client->visitor.event(client->self, &(walk)->walker, ##__VA_ARGS__)

static void pop_call(struct walker_private *walk)
{
    struct walker *walker = &walk->walker;
    const struct trace_region *region = walker_innermost_call(walker)->context->region;
    if (walker->outermost[region->paradigm] == walker->call_count--)
        walker->outermost[region->paradigm] = 0;
    walk->open_by_region[region->index]--;
}

static void start_afresh(struct walker_private *walk, const struct trace_location *location, uint64_t time)
{
    struct walker *walker = &walk->walker;
    while (walker->call_count)
        pop_call(walk);
    walk->unshown_ns = 0;
    *walker = (struct walker){.trace = walker->trace,
                              .range = walker->range,
                              .location = location,
                              .time = time,
                              .state_since = time,
                              .cpu = TRACE_ABSENT,
                              .last_turn = {time, time},
                              .earlier_turn_end = time,
                              .calls = walker->calls};
}

static inline void end_stay(struct walker_private *walk)
{
    struct walker *walker = &walk->walker;
    struct time_range span = {MAX(walker->state_since, walker->range.from),
                              MIN(walker->time, walker->range.to)};
    if (!walker->in_thread || walker->is_aggregate || span.from >= span.to)
        return;
    walker->spent_ns[walker->state] += span.to - span.from;
    if (walk->wants_stays)
        TELL(walk, stay,
             &(struct stay){walker->state, span, (double)(span.to - span.from) / NS_PER_S,
                            .context = walker->wait});
}

static inline void change_state(struct walker_private *walk, const struct trace_context *wait)
{
    struct walker *walker = &walk->walker;
    TELL(walk, state_change, wait);
    end_stay(walk);
    if (wait && !walker->wait && walker->time > walker->state_since) {
        walker->earlier_turn_end = walker->last_turn.to;
        walker->last_turn = (struct time_range){walker->state_since, walker->time};
    }
    walker->previous_state = walker->state;
    walker->state = wait_state(wait);
    walker->state_since = walker->time;
    walker->wait = wait;
}

static void add_totals(struct walker_private *walk, const double *values)
{
    struct walker *walker = &walk->walker;
    uint64_t time = walker->time;
    uint64_t from = time - (uint64_t)MIN(values[TOTALS_SPAN] * NS_PER_S, (double)time / 1.000001);
    struct time_range span = {MAX(from, walker->range.from), MIN(time + 1, walker->range.to)};
    if (time_range_contains(walker->range, time) && values[TOTALS_THREADS] > 0)
        walker->folded_threads += (uint64_t)MIN(values[TOTALS_THREADS], UINT32_MAX);
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT && span.from < span.to; state++) {
        double seconds =
            values[TOTALS_STATES + state] * (double)(span.to - span.from) / (double)(time + 1 - from);
        if (!(seconds > 0 && seconds < 1e9))
            continue;
        walker->spent_ns[state] += (uint64_t)(seconds * NS_PER_S);
        TELL(walk, stay, &(struct stay){state, span, seconds, .is_total = true});
        if (walker->is_aggregate)
            continue;
        walk->unshown_ns += (uint64_t)(seconds * NS_PER_S);
        TELL(walk, stay, &(struct stay){THREAD_RUNNING, span, -seconds, .is_total = true});
    }
}

/* Every callback of the reader starts with this. */
static struct walker_private *advance(void *self, uint64_t time)
{
    struct walker_private *walk = self;
    walk->walker.time = time;
    return walk;
}

static void on_location_begin(void *self, const struct trace_location *location)
{
    struct walker_private *walk = self;
    start_afresh(walk, location, 0);
    TELL(walk, location_begin);
}

static void on_location_end(void *self, G_GNUC_UNUSED const struct trace_location *location)
{
    struct walker_private *walk = self;
    TELL(walk, location_end);
}

static void on_thread_begin(void *self, uint64_t time, const struct trace_thread *thread)
{
    struct walker_private *walk = self;
    struct walker *walker = &walk->walker;
    start_afresh(walk, walker->location, time);
    walker->in_thread = true;
    walker->thread = *thread;
    walker->thread_since = time;
    walker->is_aggregate = thread->tid == 0 || thread->is_aside;
    TELL(walk, thread_begin);
}

static void on_thread_end(void *self, uint64_t time, const struct trace_thread_end *end)
{
    struct walker_private *walk = advance(self, time);
    uint64_t *running_ns = &walk->walker.spent_ns[THREAD_RUNNING];
    end_stay(walk);
    *running_ns -= MIN(*running_ns, walk->unshown_ns);
    TELL(walk, thread_end, end);
    start_afresh(walk, walk->walker.location, time);
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct walker_private *walk = advance(self, time);
    struct walker *walker = &walk->walker;
    if (context->region->state != THREAD_RUNNING) {
        change_state(walk, context);
        return;
    }
    TELL(walk, call_enter, context);
    if (walker->call_count == walk->call_capacity) {
        walk->call_capacity = 2 * walk->call_capacity + 1;
        walker->calls = g_renew(struct walker_call, walker->calls, walk->call_capacity);
    }
    walker->calls[walker->call_count++] =
        (struct walker_call){context, time, walk->open_by_region[context->region->index]++ > 0};
    if (!walker->outermost[context->region->paradigm])
        walker->outermost[context->region->paradigm] = walker->call_count;
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    struct walker_private *walk = advance(self, time);
    if (context->region->state != THREAD_RUNNING) {
        if (walk->walker.wait)
            change_state(walk, NULL);
    } else if (walk->walker.call_count) {
        TELL(walk, call_leave, walker_innermost_call(&walk->walker));
        pop_call(walk);
    }
}

static void on_sample(void *self, uint64_t time, const struct trace_context *context,
                      const struct trace_generator *generator, double weight)
{
    struct walker_private *walk = advance(self, time);
    if (time_range_contains(walk->walker.range, time))
        TELL(walk, sample, context, generator, weight);
}

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct walker_private *walk = advance(self, time);
    TELL(walk, metric, metric, values);
    if (metric->member_count == 1 && !metric->scope && g_str_equal(metric->members[0]->name, "CPU") &&
        values[0] >= 0 && values[0] <= UINT16_MAX) {
        TELL(walk, cpu_change, (int32_t)values[0]);
        walk->walker.cpu = (int32_t)values[0];
    } else if (metric->member_count == TOTALS_MEMBERS && walk->walker.in_thread &&
               g_str_equal(metric->members[0]->name, FILTERED_WAITS) && values[TOTALS_SPAN] >= 0) {
        add_totals(walk, values);
    }
}

static void on_io(void *self, uint64_t time, const struct trace_io *io)
{
    struct walker_private *walk = advance(self, time);
    TELL(walk, io, io);
}

static void on_mpi(void *self, uint64_t time, const struct trace_mpi *mpi)
{
    struct walker_private *walk = advance(self, time);
    TELL(walk, mpi, mpi);
}

static void on_gap(void *self, uint64_t time, bool begins)
{
    struct walker_private *walk = advance(self, time);
    TELL(walk, gap, begins);
}

bool walker_run_all(struct reader *reader, struct time_range range, const struct walker_client *clients,
                    size_t count, GError **error)
{
    struct trace_visitor visitor = {.location_begin = on_location_begin,
                                    .location_end = on_location_end,
                                    .thread_begin = on_thread_begin,
                                    .thread_end = on_thread_end,
                                    .enter = on_enter,
                                    .leave = on_leave,
                                    .metric = on_metric,
                                    .gap = on_gap};
    const struct trace *trace = reader_trace(reader);
    struct walker_private walk = {.walker = {.trace = trace, .range = range},
                                  .clients = clients,
                                  .clients_end = clients + count,
                                  .open_by_region = g_new0(uint32_t, trace->regions->len + 1)};
    /* Events that nobody wants are not worked out. */
    for (size_t i = 0; i < count; i++) {
        walk.wants_stays |= clients[i].visitor.stay != NULL;
        visitor.sample = clients[i].visitor.sample ? on_sample : visitor.sample;
        visitor.io = clients[i].visitor.io ? on_io : visitor.io;
        visitor.mpi = clients[i].visitor.mpi ? on_mpi : visitor.mpi;
    }
    bool is_read = reader_visit(reader, &visitor, &walk, error);
    g_free(walk.walker.calls);
    g_free(walk.open_by_region);
    return is_read;
}

bool walker_run(struct reader *reader, struct time_range range, const struct walker_visitor *visitor,
                void *self, GError **error)
{
    return walker_run_all(reader, range, &(struct walker_client){*visitor, self}, 1, error);
}

uint64_t walker_growth_start(const struct walker *walker, uint64_t before)
{
    bool runs = !walker->wait && walker->time > walker->state_since;
    uint64_t start = runs ? walker->state_since : walker->last_turn.from;
    uint64_t earlier_end = runs ? walker->last_turn.to : walker->earlier_turn_end;
    return start > before && earlier_end <= before + (walker->time - start) / 10 ? start : before;
}
