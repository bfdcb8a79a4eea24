/* Long idle periods in a shallow state. They cost energy, and the busy CPUs their turbo budget. */
#include <inttypes.h>

#include "base/units.h"
#include "format/kernel_names.h"
#include "tools/advice/scan.h"

struct shallow_idle_sums {
    struct advice_scan *scan;
    uint32_t deeper_attribute;
    uint32_t disabled_attribute;
    unsigned cpus;
    bool has_states;

    uint64_t periods;
    uint64_t shallow_ns;
    uint64_t disabled_ns;
    struct {
        uint64_t duration_ns;
        const struct trace_location *cpu;
        const char *state;
        const char *deeper;
    } longest;
};

static void on_location_begin(void *self, const struct walker *walker)
{
    ((struct shallow_idle_sums *)self)->cpus += walker->location->cpu != TRACE_ABSENT;
}

static void on_call_leave(void *self, const struct walker *walker, const struct walker_call *call)
{
    struct shallow_idle_sums *sums = self;
    const struct advice_scan *scan = sums->scan;
    if (walker->location->cpu == TRACE_ABSENT ||
        !g_str_equal(call->context->region->binary, IDLE_STATES_GROUP))
        return;
    sums->has_states = true;
    const char *deeper = reader_text(scan->reader, sums->deeper_attribute);
    uint64_t duration = time_range_overlap(scan->range, call->since, walker->time);
    if (!deeper || duration == 0)
        return;
    sums->periods++;
    sums->shallow_ns += duration;
    sums->disabled_ns += reader_number(scan->reader, sums->disabled_attribute, 0) ? duration : 0;
    if (duration > sums->longest.duration_ns) {
        sums->longest.duration_ns = duration;
        sums->longest.cpu = walker->location;
        sums->longest.state = call->context->region->name;
        sums->longest.deeper = deeper;
    }
}

static bool conclude(void *self, struct verdict *verdict, G_GNUC_UNUSED GError **error)
{
    const struct shallow_idle_sums *sums = self;
    const struct advice_scan *scan = sums->scan;
    verdict->lacks[CAUSE_SHALLOW_IDLE] =
        sums->has_states ? NULL : verdict_lack("--idle", "no idle state was recorded");
    if (sums->periods == 0)
        return true;
    bool is_disabled = sums->disabled_ns > sums->shallow_ns / 2;
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_SHALLOW_IDLE,
            {(double)sums->shallow_ns / NS_PER_S, sums->cpus * scan->scale.bin_s * BIN_COUNT},
            verdict_text(verdict, "%s%s", sums->longest.cpu->name,
                         scan_on_host(scan, verdict, sums->longest.cpu->host)),
            verdict_text(verdict,
                         "CPUs spent %" PRIu64
                         " long idle periods in a shallow state, which costs energy and "
                         "not run time. The longest was %.3f s in %s, where %s would have paid%s.",
                         sums->periods, (double)sums->longest.duration_ns / NS_PER_S, sums->longest.state,
                         sums->longest.deeper, is_disabled ? "; the deeper states were mostly disabled" : ""),
            is_disabled
                ? "Unless wake-up latency matters more, enable the deeper states: cpupower idle-set -E."
                : "Look for a process that holds /dev/cpu_dma_latency open, such as tuned, or try "
                  "another cpuidle governor.",
            "--view idle --by period"});
    return true;
}

static void *begin(struct advice_scan *scan)
{
    struct shallow_idle_sums *sums = g_new(struct shallow_idle_sums, 1);
    *sums = (struct shallow_idle_sums){
        .scan = scan,
        .deeper_attribute = reader_attribute(scan->reader, DEEPER_STATE_ATTRIBUTE),
        .disabled_attribute = reader_attribute(scan->reader, DEEPER_DISABLED_ATTRIBUTE)};
    return sums;
}

static const struct walker_visitor visitor = {.location_begin = on_location_begin,
                                              .call_leave = on_call_leave};

const struct check idle_check = {begin, &visitor, conclude, g_free};
