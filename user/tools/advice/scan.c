#include "tools/advice/scan.h"

#include "base/units.h"

static const struct check *const checks[] = {&cpu_queues_check, &imbalance_check, &locks_check,
                                             &tiny_io_check,    &storage_check,   &mpi_check,
                                             &openmp_check,     &idle_check};

#define CHECK_COUNT G_N_ELEMENTS(checks)

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    struct advice_scan *scan = self;
    for (int state = 0; state < THREAD_STATE_COUNT && !scan->trace->lacks_scheduling; state++)
        scan->state_s[state] += (double)walker->spent_ns[state] / NS_PER_S;
}

static void on_sample(void *self, G_GNUC_UNUSED const struct walker *walker,
                      G_GNUC_UNUSED const struct trace_context *context,
                      const struct trace_generator *generator, double weight)
{
    struct advice_scan *scan = self;
    scan->has_samples = true;
    scan->sampled_s += generator->counts_time ? weight : 0;
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct advice_scan *scan = self;
    counters_read(&scan->counters, &scan->scale, walker->location->host, walker->time, metric, values);
}

bool scan_run(struct reader *reader, struct time_range range, struct verdict *verdict, GError **error)
{
    const struct trace *trace = reader_trace(reader);
    struct advice_scan scan = {.reader = reader,
                               .trace = trace,
                               .range = range,
                               .scale = bin_scale_new(range, trace->length_ns),
                               .traits = context_traits_new(trace)};
    counters_init(&scan.counters, trace);
    struct walker_client clients[CHECK_COUNT + 1] = {
        [CHECK_COUNT] = {{.thread_end = on_thread_end, .sample = on_sample, .metric = on_metric}, &scan}};
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        clients[i].self = checks[i]->begin(&scan);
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
    counters_clear(&scan.counters);
    g_free(scan.traits);
    return is_done;
}

double scan_work_s(const struct advice_scan *scan)
{
    const double *state_s = scan->state_s;
    double at_work_s = MAX(state_s[THREAD_RUNNING] + state_s[THREAD_BLOCKED], scan->sampled_s);
    return MAX(at_work_s, scan->scale.bin_s * BIN_COUNT - state_s[THREAD_RUNNABLE]);
}

const char *scan_on_host(const struct advice_scan *scan, struct verdict *verdict, const char *host)
{
    return scan->trace->hosts->len > 1 ? verdict_text(verdict, " on %s", host) : "";
}
