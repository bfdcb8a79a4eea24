#include "capture/overhead.h"

#include "base/clock.h"
#include "base/units.h"
#include "capture/budget.h"
#include "journal/calls.h"
#include "sources/calibration.h"
#include "sources/syscall_table.h"

/* A thread reports its tallies this often. */
#define WINDOW_NS (100 * NS_PER_MS)
#define JOURNAL_INTERVAL_NS NS_PER_S

/* What the kernel spends around our programs, and they outside their own timing, in readings of the clock. */
enum {
    READINGS_PER_RECORD = 3,
    READINGS_PER_CALL = 5,
    READINGS_PER_FILE = 5,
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
    struct budget *budget;

    struct journal_stream *session;
    uint64_t journal_start;
    uint64_t journal_cpu_time;
    uint64_t journalled_at;
    struct overhead_costs total;
};

static bool traces_syscalls(const struct record_config *config)
{
    return config->calls.syscalls || config->calls.posix_io;
}

void *overhead_new(const struct tracer *tracer, const struct record_config *config)
{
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
        .syscall_ns = traces_syscalls(config) ? calibrate_syscall() : 0,
        .marks = g_new0(struct ring_mark, (size_t)tracer->cpu_count * RING_CLASSES),
        .window.probes = g_array_new(FALSE, FALSE, sizeof(struct probe_cost)),
        .budget = budget_new(tracer, config),
    };
    return overhead;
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
    double added = traces_syscalls(overhead->config) ? calibrate_syscall() - overhead->syscall_ns : 0;
    overhead->syscall_ns = MAX(added, overhead->clock_ns);
    return true;
}

static void take_rings(struct overhead *overhead, unsigned cpu, struct overhead_costs *cost)
{
    for (int ring = 0; ring < RING_CLASSES; ring++) {
        const volatile struct ring_counters *counters = tracer_counters(overhead->tracer, cpu, ring);
        struct ring_mark *last = &overhead->marks[cpu * RING_CLASSES + ring];
        struct ring_mark now = {counters->sent, counters->spent_ns, counters->occurrences};
        enum overhead_part part = ring == RING_SAMPLES ? OVERHEAD_SAMPLES
                                  : ring == RING_SCHED ? OVERHEAD_SCHEDULING
                                  : ring == RING_CALLS ? OVERHEAD_CALLS
                                                       : OVERHEAD_OTHER;
        double each = READINGS_PER_RECORD * overhead->clock_ns * (ring != RING_CALLS) +
                      (ring == RING_SAMPLES ? overhead->interrupt_ns : 0);
        cost->parts[part] +=
            (double)(now.spent_ns - last->spent_ns) + each * (uint32_t)(now.sent - last->sent);
        if (ring == RING_CALLS)
            cost->parts[part] += overhead->syscall_ns * (double)(now.occurrences - last->occurrences);
        *last = now;
    }
}

static void take_calls(const struct overhead *overhead, unsigned cpu, struct overhead_costs *cost,
                       GArray *probes)
{
    GArray *counts = overhead->tracer->call_counts[cpu];
    for (uint32_t function = 0; function < counts->len; function++) {
        struct probe_cost probe = {.function = function, .calls = g_array_index(counts, uint64_t, function)};
        if (probe.calls && function < FIRST_PROBED_FUNCTION) {
            bool has_file = syscall_plan_of(function, overhead->config->calls.posix_io).role != IO_NONE;
            cost->parts[OVERHEAD_CALLS] +=
                (READINGS_PER_CALL + has_file * READINGS_PER_FILE) * overhead->clock_ns * (double)probe.calls;
        } else if (probe.calls) {
            FOR_SOURCES_WITH (call_cost, active, overhead->tracer)
                probe.cost_ns += (double)(active->source->call_cost(active->state, function) * probe.calls);
            cost->parts[OVERHEAD_PROBES] += probe.cost_ns;
            g_array_append_val(probes, probe);
        }
    }
    g_array_set_size(counts, 0);
}

/* A parallel program goes at the pace of its slowest part, so the CPU that paid most is the one that counts.
 */
static void take_window(struct overhead *overhead)
{
    struct overhead_window *most = &overhead->window;
    most->costs = (struct overhead_costs){0};
    g_array_set_size(most->probes, 0);
    g_autoptr(GArray) probes = g_array_new(FALSE, FALSE, sizeof(struct probe_cost));
    for (unsigned cpu = 0; cpu < overhead->tracer->cpu_count; cpu++) {
        struct overhead_costs cost = {0};
        take_rings(overhead, cpu, &cost);
        take_calls(overhead, cpu, &cost, g_array_set_size(probes, 0));
        if (overhead_costs_sum(&cost) > overhead_costs_sum(&most->costs)) {
            most->costs = cost;
            g_array_append_vals(g_array_set_size(most->probes, 0), probes->data, probes->len);
        }
    }
}

static void close_window(struct overhead *overhead, uint64_t now)
{
    take_window(overhead);
    overhead->window.length_ns = (double)(now - overhead->window_start);
    for (int part = 0; part < OVERHEAD_PARTS; part++)
        overhead->total.parts[part] += overhead->window.costs.parts[part];
    overhead->window_start = now;
}

static void append_totals(struct overhead *overhead, uint64_t now)
{
    uint64_t fields[OVERHEAD_FIRST_PART + OVERHEAD_PARTS] = {
        [OVERHEAD_ELAPSED] = now - overhead->journal_start,
        [OVERHEAD_RECORDER] = clock_cpu_time() - overhead->journal_cpu_time};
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
        overhead->total = (struct overhead_costs){0};
        overhead->journal_start = overhead->window_start = now;
        overhead->journal_cpu_time = clock_cpu_time();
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
    .destroy = destroy, .start = start, .describe = describe, .set_journal = set_journal, .tidy = tidy};
