#include "tools/advice/survey.h"

#include "base/units.h"
#include "report/occupants.h"

static const struct check *const checks[] = {&cpu_queues_check, &imbalance_check, &locks_check,
                                             &tiny_io_check,    &storage_check,   &mpi_check,
                                             &openmp_check,     &idle_check};

#define CHECK_COUNT G_N_ELEMENTS(checks)

struct walk {
    struct survey survey;
    void *selves[CHECK_COUNT];
    struct trace_visitor visitors[CHECK_COUNT];
    const struct trace_context *wait;
    bool is_in_thread;
};

#define TELL_CHECKS(walk, event, ...)        \
    for (size_t i = 0; i < CHECK_COUNT; i++) \
        if ((walk)->visitors[i].event)       \
    (walk)->visitors[i].event((walk)->selves[i], __VA_ARGS__)

static void on_stay(void *self, enum thread_state state, struct time_range span, double seconds)
{
    struct walk *walk = self;
    const struct stay stay = {state, span, seconds, walk->wait};
    for (size_t i = 0; i < CHECK_COUNT; i++)
        if (checks[i]->stay)
            checks[i]->stay(walk->selves[i], &stay);
}

static void on_location(void *self, const struct trace_location *location)
{
    struct walk *walk = self;
    walk->survey.location = location;
    TELL_CHECKS(walk, location_begin, location);
}

static void on_thread_begin(void *self, uint64_t time, const struct trace_thread *thread)
{
    struct walk *walk = self;
    struct survey *survey = &walk->survey;
    survey->thread = *thread;
    survey->thread_began = time;
    survey->cpu = TRACE_ABSENT;
    state_clock_start(&survey->clock, survey->range, time, thread);
    survey->clock.observe = survey->trace->lacks_scheduling ? NULL : on_stay;
    survey->clock.observer = walk;
    walk->wait = NULL;
    walk->is_in_thread = true;
    TELL_CHECKS(walk, thread_begin, time, thread);
}

static void on_thread_end(void *self, uint64_t time, const struct trace_thread_end *end)
{
    struct walk *walk = self;
    struct survey *survey = &walk->survey;
    state_clock_stop(&survey->clock, time);
    for (int state = 0; state < THREAD_STATE_COUNT && !survey->trace->lacks_scheduling; state++)
        survey->state_s[state] += (double)survey->clock.spent_ns[state] / NS_PER_S;
    TELL_CHECKS(walk, thread_end, time, end);
    survey->thread = (struct trace_thread){0};
    walk->is_in_thread = false;
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct walk *walk = self;
    if (context->region->state == THREAD_RUNNING) {
        TELL_CHECKS(walk, enter, time, context);
    } else if (walk->is_in_thread) {
        state_clock_enter(&walk->survey.clock, time, context);
        walk->wait = context;
    }
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    struct walk *walk = self;
    if (context->region->state == THREAD_RUNNING) {
        TELL_CHECKS(walk, leave, time, context);
    } else if (walk->is_in_thread) {
        state_clock_leave(&walk->survey.clock, time, context);
        walk->wait = NULL;
    }
}

static void on_sample(void *self, uint64_t time, const struct trace_context *context,
                      const struct trace_generator *generator, double weight)
{
    struct walk *walk = self;
    if (!time_range_contains(walk->survey.range, time))
        return;
    walk->survey.has_samples = true;
    walk->survey.sampled_s += generator->counts_time ? weight : 0;
    TELL_CHECKS(walk, sample, time, context, generator, weight);
}

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct walk *walk = self;
    struct survey *survey = &walk->survey;
    if (metric_gives_cpu(metric, values, &survey->cpu))
        return;
    if (walk->is_in_thread)
        state_clock_add_totals(&survey->clock, time, metric, values);
    counters_read(&survey->counters, &survey->scale, survey->location->host, time, metric, values);
    TELL_CHECKS(walk, metric, time, metric, values);
}

static void on_io(void *self, uint64_t time, const struct trace_io *io)
{
    TELL_CHECKS((struct walk *)self, io, time, io);
}

bool survey_run(struct reader *reader, struct time_range range, struct verdict *verdict, GError **error)
{
    static const struct trace_visitor visitor = {.location_begin = on_location,
                                                 .thread_begin = on_thread_begin,
                                                 .thread_end = on_thread_end,
                                                 .enter = on_enter,
                                                 .leave = on_leave,
                                                 .sample = on_sample,
                                                 .metric = on_metric,
                                                 .io = on_io};
    const struct trace *trace = reader_trace(reader);
    struct walk walk = {.survey = {.reader = reader,
                                   .trace = trace,
                                   .range = range,
                                   .scale = bin_scale_new(range, trace->length_ns),
                                   .traits = context_traits_new(trace)}};
    counters_init(&walk.survey.counters, trace);
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        walk.selves[i] = checks[i]->begin(&walk.survey);
        if (checks[i]->visitor)
            walk.visitors[i] = *checks[i]->visitor;
    }
    bool is_done = reader_visit(reader, &visitor, &walk, error);
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        is_done = is_done && checks[i]->conclude(walk.selves[i], verdict, error);
        if (checks[i]->free)
            checks[i]->free(walk.selves[i]);
    }
    counters_clear(&walk.survey.counters);
    g_free(walk.survey.traits);
    return is_done;
}

double survey_work_s(const struct survey *survey)
{
    const double *state_s = survey->state_s;
    double at_work_s = MAX(state_s[THREAD_RUNNING] + state_s[THREAD_BLOCKED], survey->sampled_s);
    return MAX(at_work_s, survey->scale.bin_s * BIN_COUNT - state_s[THREAD_RUNNABLE]);
}

const char *survey_on_host(const struct survey *survey, struct verdict *verdict, const char *host)
{
    return survey->trace->hosts->len > 1 ? verdict_text(verdict, " on %s", host) : "";
}
