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
    uint64_t since;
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

static bool is_idle_state(const struct census *census, const struct trace_context *context)
{
    return census->survey->location->cpu != TRACE_ABSENT &&
           g_str_equal(context->region->binary, IDLE_STATES_GROUP);
}

static void on_location(void *self, const struct trace_location *location)
{
    ((struct census *)self)->cpus += location->cpu != TRACE_ABSENT;
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    if (is_idle_state(self, context))
        ((struct census *)self)->since = time;
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    struct census *census = self;
    const struct survey *survey = census->survey;
    if (!is_idle_state(census, context))
        return;
    census->has_states = true;
    const char *deeper = reader_text(survey->reader, census->deeper_attribute);
    uint64_t duration = time_range_overlap(survey->range, census->since, time);
    if (!deeper || duration == 0)
        return;
    census->periods++;
    census->shallow_ns += duration;
    census->disabled_ns += reader_number(survey->reader, census->disabled_attribute, 0) ? duration : 0;
    if (duration > census->longest.duration_ns) {
        census->longest.duration_ns = duration;
        census->longest.cpu = survey->location;
        census->longest.state = context->region->name;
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

static const struct trace_visitor visitor = {
    .location_begin = on_location, .enter = on_enter, .leave = on_leave};

const struct check idle_check = {begin, &visitor, NULL, conclude, g_free};
