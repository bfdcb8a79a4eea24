#include "tools/advice/survey.h"

#include "base/units.h"

static const struct check *const checks[] = {&cpu_queues_check, &imbalance_check, &locks_check,
                                             &tiny_io_check,    &storage_check,   &mpi_check,
                                             &openmp_check,     &idle_check};

#define CHECK_COUNT G_N_ELEMENTS(checks)

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    struct survey *survey = self;
    for (int state = 0; state < THREAD_STATE_COUNT && !survey->trace->lacks_scheduling; state++)
        survey->state_s[state] += (double)walker->spent_ns[state] / NS_PER_S;
}

static void on_sample(void *self, G_GNUC_UNUSED const struct walker *walker,
                      G_GNUC_UNUSED const struct trace_context *context,
                      const struct trace_generator *generator, double weight)
{
    struct survey *survey = self;
    survey->has_samples = true;
    survey->sampled_s += generator->counts_time ? weight : 0;
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct survey *survey = self;
    counters_read(&survey->counters, &survey->scale, walker->location->host, walker->time, metric, values);
}

bool survey_run(struct reader *reader, struct time_range range, struct verdict *verdict, GError **error)
{
    const struct trace *trace = reader_trace(reader);
    struct survey survey = {.reader = reader,
                            .trace = trace,
                            .range = range,
                            .scale = bin_scale_new(range, trace->length_ns),
                            .traits = context_traits_new(trace)};
    counters_init(&survey.counters, trace);
    struct walker_client clients[CHECK_COUNT + 1] = {
        [CHECK_COUNT] = {{.thread_end = on_thread_end, .sample = on_sample, .metric = on_metric}, &survey}};
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        clients[i].self = checks[i]->begin(&survey);
        if (checks[i]->visitor)
            clients[i].visitor = *checks[i]->visitor;
        if (trace->lacks_scheduling)
            clients[i].visitor.stay = NULL;
    }
    bool is_done = walker_run_all(reader, range, clients, G_N_ELEMENTS(clients), error);
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        is_done = is_done && checks[i]->conclude(clients[i].self, verdict, error);
        if (checks[i]->free)
            checks[i]->free(clients[i].self);
    }
    counters_clear(&survey.counters);
    g_free(survey.traits);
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
