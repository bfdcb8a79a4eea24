/* Long idle periods in a shallow state. They cost energy, and the busy CPUs their turbo budget. */
#include <inttypes.h>

#include "base/units.h"
#include "format/kernel_names.h"
#include "tools/advice/survey.h"

struct census {
    struct survey *survey;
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
    ((struct census *)self)->cpus += walker->location->cpu != TRACE_ABSENT;
}

static void on_call_leave(void *self, const struct walker *walker, const struct walker_call *call)
{
    struct census *census = self;
    const struct survey *survey = census->survey;
    if (walker->location->cpu == TRACE_ABSENT ||
        !g_str_equal(call->context->region->binary, IDLE_STATES_GROUP))
        return;
    census->has_states = true;
    const char *deeper = reader_text(survey->reader, census->deeper_attribute);
    uint64_t duration = time_range_overlap(survey->range, call->since, walker->time);
    if (!deeper || duration == 0)
        return;
    census->periods++;
    census->shallow_ns += duration;
    census->disabled_ns += reader_number(survey->reader, census->disabled_attribute, 0) ? duration : 0;
    if (duration > census->longest.duration_ns) {
        census->longest.duration_ns = duration;
        census->longest.cpu = walker->location;
        census->longest.state = call->context->region->name;
        census->longest.deeper = deeper;
    }
}

static bool conclude(void *self, struct verdict *verdict, G_GNUC_UNUSED GError **error)
{
    const struct census *census = self;
    const struct survey *survey = census->survey;
    verdict->lacks[CAUSE_SHALLOW_IDLE] =
        census->has_states ? NULL : verdict_lack("--idle", "no idle state was recorded");
    if (census->periods == 0)
        return true;
    bool is_disabled = census->disabled_ns > census->shallow_ns / 2;
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_SHALLOW_IDLE,
            {(double)census->shallow_ns / NS_PER_S, census->cpus * survey->scale.bin_s * BIN_COUNT},
            verdict_text(verdict, "%s%s", census->longest.cpu->name,
                         survey_on_host(survey, verdict, census->longest.cpu->host)),
            verdict_text(
                verdict,
                "CPUs spent %" PRIu64 " long idle periods in a shallow state, which costs energy and "
                "not run time. The longest was %.3f s in %s, where %s would have paid%s.",
                census->periods, (double)census->longest.duration_ns / NS_PER_S, census->longest.state,
                census->longest.deeper, is_disabled ? "; the deeper states were mostly disabled" : ""),
            is_disabled
                ? "Unless wake-up latency matters more, enable the deeper states: cpupower idle-set -E."
                : "Look for a process that holds /dev/cpu_dma_latency open, such as tuned, or try "
                  "another cpuidle governor.",
            "--view idle --by period"});
    return true;
}

static void *begin(struct survey *survey)
{
    struct census *census = g_new(struct census, 1);
    *census =
        (struct census){.survey = survey,
                        .deeper_attribute = reader_attribute(survey->reader, DEEPER_STATE_ATTRIBUTE),
                        .disabled_attribute = reader_attribute(survey->reader, DEEPER_DISABLED_ATTRIBUTE)};
    return census;
}

static const struct walker_visitor visitor = {.location_begin = on_location_begin,
                                              .call_leave = on_call_leave};

const struct check idle_check = {begin, &visitor, conclude, g_free};
