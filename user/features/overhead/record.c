/* What the recording costs its target, source by source. */
#include "base/clock.h"
#include "base/units.h"
#include "features/overhead/budget.h"
#include "format/calls.h"
#include "record/calibration.h"
#include "record/skeleton.h"
#include "sandbox/sandbox.h"

/* A thread reports its tallies this often. */
#define WINDOW_NS (100 * NS_PER_MS)
#define JOURNAL_INTERVAL_NS NS_PER_S

enum {
    /* What the kernel spends around a program that sends a record, in readings of the clock. */
    READINGS_PER_RECORD = 3,
    READINGS_PER_HIT = 10, /* of a tracepoint, for which it also fills a buffer and calls perf */
    RUNS_PER_SYSCALL = 2,
};

struct ring_mark {
    uint32_t sent;
    uint64_t spent_ns;
    uint64_t occurrences;
};

struct overhead {
    const struct tracer *tracer;
    const struct record_config *config;
    double clock_ns;
    double interrupt_ns;
    double syscall_ns; /* bare, until our programs are attached; then what they add to each */
    struct ring_mark *marks;
    struct overhead_window window; /* the last one */
    uint64_t window_start;
    struct overhead_budget *budget;

    struct journal_stream *session;
    uint64_t journal_start;
    uint64_t journal_cpu_time;
    uint64_t journalled_at;
    uint64_t sources_cost; /* that they account for themselves, by the last window */
    struct overhead_costs total;
};

static bool slows_syscalls(const struct record_config *config)
{
    return config->needs.syscalls || config->needs.syscall_tracepoints ||
           (config->sampling.enabled && event_is_of_syscalls(config->sampling.event.name));
}

static bool is_wanted(const struct record_config *config)
{
    return !config->without_bpf;
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    const struct tracer *tracer = setup->tracer;
    const struct record_config *config = setup->config;
    struct overhead *overhead = g_new(struct overhead, 1);
    bool interrupts =
        config->sampling.enabled && (event_counts_time(&config->sampling.event) ||
                                     (config->sampling.event.attr.type != PERF_TYPE_SOFTWARE &&
                                      config->sampling.event.attr.type != PERF_TYPE_TRACEPOINT));
    *overhead = (struct overhead){
        .tracer = tracer,
        .config = config,
        .clock_ns = calibrate_clock(),
        .interrupt_ns = interrupts ? (double)calibrate_interrupt() : 0,
        .syscall_ns = slows_syscalls(config) ? calibrate_syscall() : 0,
        .marks = g_new0(struct ring_mark, (size_t)tracer->cpu_count * RING_CLASSES),
        .window.probes = g_array_new(FALSE, FALSE, sizeof(struct probe_cost)),
        .budget = budget_new(tracer, config),
    };
    bpf_program__set_autoload(tracer->bpf->progs.syscall_counted,
                              slows_syscalls(config) && !config->needs.syscalls);
    return overhead;
}

/* Times a bare system call once more, as a busy sibling of the core may have slowed it the first time. */
static void loaded(void *state)
{
    struct overhead *overhead = state;
    double again = slows_syscalls(overhead->config) ? calibrate_syscall() : 0;
    overhead->syscall_ns = MIN(overhead->syscall_ns, again);
}

static void destroy(void *state)
{
    struct overhead *overhead = state;
    g_free(overhead->marks);
    g_array_unref(overhead->window.probes);
    budget_free(overhead->budget);
    g_free(overhead);
}

static bool start(void *state, G_GNUC_UNUSED GError **error)
{
    struct overhead *overhead = state;
    double added = slows_syscalls(overhead->config) ? calibrate_syscall() - overhead->syscall_ns : 0;
    overhead->syscall_ns = MAX(added, overhead->clock_ns);
    return true;
}

static enum overhead_part part_of_ring(int ring)
{
    switch (ring) {
    case RING_SAMPLES:
        return OVERHEAD_SAMPLES;
    case RING_SCHED:
        return OVERHEAD_SCHEDULING;
    case RING_CALLS:
        return OVERHEAD_CALLS;
    default:
        return OVERHEAD_OTHER;
    }
}

/* What the programs cannot time from inside, for so many records and occurrences. */
static double untimed_cost(const struct overhead *overhead, int ring, double sent, double occurrences)
{
    switch (ring) {
    case RING_SAMPLES:
        return (READINGS_PER_RECORD * overhead->clock_ns + overhead->interrupt_ns) * sent;
    case RING_CALLS:
        /* The time of a run includes one reading of the clock, which the runs that are not timed lack. */
        return (overhead->syscall_ns / RUNS_PER_SYSCALL - overhead->clock_ns) * occurrences;
    case RING_TRACEPOINTS:
        return READINGS_PER_HIT * overhead->clock_ns * sent + overhead->syscall_ns * occurrences;
    default:
        return READINGS_PER_RECORD * overhead->clock_ns * sent;
    }
}

static void take_rings(struct overhead *overhead, unsigned cpu, struct overhead_costs *cost)
{
    for (int ring = 0; ring < RING_CLASSES; ring++) {
        const volatile struct ring_counters *counters = tracer_counters(overhead->tracer, cpu, ring);
        struct ring_mark *last = &overhead->marks[cpu * RING_CLASSES + ring];
        struct ring_mark now = {counters->sent, counters->spent_ns, counters->occurrences};
        double *part = &cost->parts[part_of_ring(ring)];
        *part += (double)(now.spent_ns - last->spent_ns) +
                 untimed_cost(overhead, ring, (uint32_t)(now.sent - last->sent),
                              (double)(now.occurrences - last->occurrences));
        *part = MAX(*part, 0);
        *last = now;
    }
}

/* What one thread paid in a window, on the CPUs where it was the last to run. */
struct payer {
    struct overhead_costs costs;
    GArray *calls; /* a uint64_t for each function */
};

static void free_payer(void *payer)
{
    g_array_unref(((struct payer *)payer)->calls);
    g_free(payer);
}

static struct payer *find_payer(GHashTable *payers, const struct tracer *tracer, unsigned cpu)
{
    const volatile struct ring_counters *counters = tracer_counters(tracer, cpu, RING_SCHED);
    uint32_t tid = counters->occupant;
    if (tid == TID_OTHER || tid == TID_IDLE)
        tid = counters->last_tid;
    /* A thread that has been there since before the recording is not known. */
    void *key = GUINT_TO_POINTER(tid ? tid : TID_LIMIT + cpu);
    struct payer *payer = g_hash_table_lookup(payers, key);
    if (!payer) {
        payer = g_new(struct payer, 1);
        *payer = (struct payer){.calls = g_array_new(FALSE, TRUE, sizeof(uint64_t))};
        g_hash_table_insert(payers, key, payer);
    }
    return payer;
}

static void move_counts(GArray *from, GArray *to)
{
    g_array_set_size(to, MAX(to->len, from->len));
    for (guint i = FIRST_PROBED_FUNCTION; i < from->len; i++)
        g_array_index(to, uint64_t, i) += g_array_index(from, uint64_t, i);
    g_array_set_size(from, 0);
}

static void price_probes(const struct overhead *overhead, struct payer *payer, GArray *probes)
{
    for (uint32_t function = FIRST_PROBED_FUNCTION; function < payer->calls->len; function++) {
        struct probe_cost probe = {.function = function,
                                   .calls = g_array_index(payer->calls, uint64_t, function)};
        if (!probe.calls)
            continue;
        FOR_SOURCES_WITH (call_cost, active, overhead->tracer)
            probe.cost_ns += (double)(active->source->call_cost(active->state, function) * probe.calls);
        payer->costs.parts[OVERHEAD_PROBES] += probe.cost_ns;
        g_array_append_val(probes, probe);
    }
}

/* A parallel program goes at the pace of its slowest part, so whoever paid most is the one that counts. */
static void take_window(struct overhead *overhead, uint64_t now)
{
    g_autoptr(GHashTable) payers = g_hash_table_new_full(NULL, NULL, NULL, free_payer);
    for (unsigned cpu = 0; cpu < overhead->tracer->cpu_count; cpu++) {
        struct payer *payer = find_payer(payers, overhead->tracer, cpu);
        take_rings(overhead, cpu, &payer->costs);
        move_counts(overhead->tracer->call_counts[cpu], payer->calls);
    }
    struct overhead_window *window = &overhead->window;
    *window = (struct overhead_window){.length_ns = (double)MAX(now - overhead->window_start, 1),
                                       .probes = g_array_set_size(window->probes, 0)};
    g_autoptr(GArray) probes = g_array_new(FALSE, FALSE, sizeof(struct probe_cost));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, payers);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct payer *payer = value;
        price_probes(overhead, payer, g_array_set_size(probes, 0));
        if (overhead_costs_sum(&payer->costs) > overhead_costs_sum(&window->costs)) {
            window->costs = payer->costs;
            g_array_append_vals(g_array_set_size(window->probes, 0), probes->data, probes->len);
        }
    }
}

static void close_window(struct overhead *overhead, uint64_t now)
{
    take_window(overhead, now);
    for (int part = 0; part < OVERHEAD_PARTS; part++)
        overhead->total.parts[part] += overhead->window.costs.parts[part];
    /* The budget cannot turn this down, and must not starve the samples to make up for it. */
    uint64_t cost = 0;
    FOR_SOURCES_WITH (cost, active, overhead->tracer)
        cost += active->source->cost(active->state);
    overhead->total.parts[OVERHEAD_CALLS] += (double)(cost - overhead->sources_cost);
    overhead->sources_cost = cost;
    overhead->window_start = now;
}

static void append_totals(struct overhead *overhead, uint64_t now)
{
    uint64_t fields[OVERHEAD_FIRST_PART + OVERHEAD_PARTS] = {
        [OVERHEAD_ELAPSED] = now - overhead->journal_start,
        [OVERHEAD_RECORDER] = sandbox_cpu_time_with_own() - overhead->journal_cpu_time};
    for (int part = 0; part < OVERHEAD_PARTS; part++)
        fields[OVERHEAD_FIRST_PART + part] = (uint64_t)overhead->total.parts[part];
    journal_append(overhead->session, &(struct journal_entry){.kind = ENTRY_OVERHEAD,
                                                              .time = now,
                                                              .fields = fields,
                                                              .field_count = G_N_ELEMENTS(fields)});
    overhead->journalled_at = now;
}

static void tidy(void *state, uint64_t now, struct journal_stream *session)
{
    struct overhead *overhead = state;
    overhead->session = session;
    if (!session || !overhead->journal_start || now < overhead->window_start + WINDOW_NS)
        return;
    close_window(overhead, now);
    budget_spend(overhead->budget, &overhead->window, session);
    if (now >= overhead->journalled_at + JOURNAL_INTERVAL_NS)
        append_totals(overhead, now);
}

static void set_journal(void *state, struct journal *journal)
{
    struct overhead *overhead = state;
    uint64_t now = clock_now();
    if (journal) {
        /* System calls are counted during --delay too. */
        if (!overhead->journal_start)
            take_window(overhead, now);
        overhead->total = (struct overhead_costs){0};
        overhead->journal_start = overhead->window_start = now;
        overhead->journal_cpu_time = sandbox_cpu_time_with_own();
    } else if (overhead->session) {
        close_window(overhead, now);
        append_totals(overhead, now);
    }
}

static void describe(void *state, struct journal_stream *session)
{
    budget_describe(((const struct overhead *)state)->budget, session);
}

const struct source overhead_source = {
    .traits = SOURCE_CAN_WAIT | SOURCE_ONLY_POLLS,
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .loaded = loaded,
    .start = start,
    .describe = describe,
    .set_journal = set_journal,
    .tidy = tidy,
};
