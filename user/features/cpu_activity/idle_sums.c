#include "features/cpu_activity/idle_sums.h"

#include <otf2/otf2.h>

#include "base/pair_map.h"
#include "base/units.h"
#include "format/kernel_names.h"
#include "report/cpu_regions.h"
#include "report/longest.h"

#define HERTZ_PER_STEP 1e8
#define HERTZ_MAX 1e12

enum {
    MEGAHERTZ_PER_STEP = 100
};

struct idle_walk {
    struct idle_sums *scan;
    const struct reader *reader;
    const uint8_t *kinds;
    struct time_range range;
    struct pair_map residency_index;
    struct pair_map frequency_index;
    struct pair_map cause_index;
    struct {
        uint32_t ended_by, deeper, disabled;
    } attributes;

    struct cpu_walk {
        int64_t number;
        uint64_t counted_to;
        double hertz;                     /* 0 when unknown */
        const struct trace_region *state; /* NULL when awake */
        uint64_t state_since;
        const char *last_task;
        struct idle_period shallow; /* while it waits for the next task; its state is NULL otherwise */
    } cpu;
};

/* The row for a key on this CPU, made from `empty` the first time. */
static void *find_row(const struct idle_walk *walk, GArray *rows, struct pair_map *index, uint64_t key,
                      const void *empty)
{
    uint32_t *slot = pair_map_claim(index, key, (uint32_t)walk->cpu.number);
    if (!*slot)
        *slot = g_array_append_vals(rows, empty, 1)->len;
    return rows->data + (size_t)(*slot - 1) * g_array_get_element_size(rows);
}

static struct idle_residency *present_residency(struct idle_walk *walk)
{
    const struct trace_region *state = walk->cpu.state;
    return find_row(
        walk, walk->scan->residencies, &walk->residency_index, (uintptr_t)state,
        &(struct idle_residency){.cpu = walk->cpu.number, .state = state ? state->name : AWAKE_NAME});
}

static bool is_offline(const struct cpu_walk *cpu)
{
    return cpu->state && g_str_equal(cpu->state->name, OFFLINE_REGION);
}

static void count_to(struct idle_walk *walk, uint64_t time)
{
    struct cpu_walk *cpu = &walk->cpu;
    uint64_t elapsed = time_range_overlap(walk->range, cpu->counted_to, time);
    cpu->counted_to = time;
    if (elapsed == 0 || cpu->number == TRACE_ABSENT)
        return;
    struct idle_residency *residency = present_residency(walk);
    residency->time_ns += elapsed;
    if (cpu->hertz == 0 || is_offline(cpu))
        return;
    residency->clocked_ns += elapsed;
    residency->cycles += cpu->hertz * (double)elapsed / NS_PER_S;
    uint32_t megahertz = (uint32_t)(cpu->hertz / HERTZ_PER_STEP + 0.5) * MEGAHERTZ_PER_STEP;
    struct idle_frequency *frequency =
        find_row(walk, walk->scan->frequencies, &walk->frequency_index, megahertz,
                 &(struct idle_frequency){.cpu = cpu->number, .megahertz = megahertz});
    frequency->time_ns += elapsed;
    frequency->awake_ns += cpu->state ? 0 : elapsed;
}

static void keep_shallow(struct idle_walk *walk, const char *ran_after)
{
    struct idle_period *period = &walk->cpu.shallow;
    period->ran_after = ran_after;
    if (period->state)
        longest_add(walk->scan->periods, period);
    period->state = NULL;
}

static void end_location(struct idle_walk *walk)
{
    count_to(walk, reader_trace(walk->reader)->length_ns);
    keep_shallow(walk, NULL);
}

static void on_location(void *self, const struct trace_location *location)
{
    struct idle_walk *walk = self;
    end_location(walk);
    walk->cpu = (struct cpu_walk){.number = cpu_of_location(location)};
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct idle_walk *walk = self;
    enum cpu_region_kind kind = walk->kinds[context->region->index];
    if (kind == CPU_REGION_TASK) {
        keep_shallow(walk, context->region->name);
        walk->cpu.last_task = context->region->name;
    } else if (kind == CPU_REGION_IDLE && walk->cpu.number != TRACE_ABSENT) {
        keep_shallow(walk, NULL);
        count_to(walk, time);
        walk->cpu.state = context->region;
        walk->cpu.state_since = time;
    }
}

static void count_period(struct idle_walk *walk, uint64_t time)
{
    struct cpu_walk *cpu = &walk->cpu;
    uint64_t inside = time_range_overlap(walk->range, cpu->state_since, time);
    const char *ended_by = reader_text(walk->reader, walk->attributes.ended_by);
    const char *deeper = reader_text(walk->reader, walk->attributes.deeper);
    struct idle_residency *residency = present_residency(walk);
    residency->periods++;
    if (ended_by && time <= walk->range.to) {
        struct idle_cause *cause = find_row(walk, walk->scan->causes, &walk->cause_index, (uintptr_t)ended_by,
                                            &(struct idle_cause){.cpu = cpu->number, .ended_by = ended_by});
        cause->periods++;
        cause->time_ns += inside;
        cause->shallow_periods += deeper != NULL;
    }
    if (!deeper)
        return;
    residency->shallow_periods++;
    residency->shallow_ns += inside;
    cpu->shallow = (struct idle_period){
        .duration_ns = time - cpu->state_since,
        .start = cpu->state_since,
        .cpu = cpu->number,
        .state = cpu->state->name,
        .deeper_state = deeper,
        .deeper_disabled = reader_number(walk->reader, walk->attributes.disabled, 0),
        .ran_before = cpu->last_task,
        .ended_by = ended_by,
    };
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    struct idle_walk *walk = self;
    if (context->region != walk->cpu.state)
        return;
    count_to(walk, time);
    if (!is_offline(&walk->cpu) && (time_range_overlap(walk->range, walk->cpu.state_since, time) ||
                                    time_range_contains(walk->range, time)))
        count_period(walk, time);
    walk->cpu.state = NULL;
}

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct idle_walk *walk = self;
    if (metric->scope || metric->member_count != 1 ||
        !g_str_equal(metric->members[0]->name, FREQUENCY_METRIC))
        return;
    count_to(walk, time);
    walk->cpu.hertz = values[0] > 0 && values[0] < HERTZ_MAX ? values[0] : 0;
}

bool idle_sums_read(struct idle_sums *scan, struct reader *reader, struct time_range range, GError **error)
{
    static const struct trace_visitor visitor = {
        .location_begin = on_location, .enter = on_enter, .leave = on_leave, .metric = on_metric};
    *scan = (struct idle_sums){
        .span_ns = time_range_overlap(range, 0, reader_trace(reader)->length_ns),
        .residencies = g_array_new(FALSE, FALSE, sizeof(struct idle_residency)),
        .frequencies = g_array_new(FALSE, FALSE, sizeof(struct idle_frequency)),
        .causes = g_array_new(FALSE, FALSE, sizeof(struct idle_cause)),
        .periods = g_array_new(FALSE, FALSE, sizeof(struct idle_period)),
    };
    g_autofree uint8_t *kinds = cpu_regions_classify(reader_trace(reader));
    struct idle_walk walk = {
        .scan = scan,
        .reader = reader,
        .kinds = kinds,
        .range = range,
        .attributes = {reader_attribute(reader, ENDED_BY_ATTRIBUTE),
                       reader_attribute(reader, DEEPER_STATE_ATTRIBUTE),
                       reader_attribute(reader, DEEPER_DISABLED_ATTRIBUTE)},
        .cpu.number = TRACE_ABSENT,
    };
    /* Otherwise the CPUs of any recording would seem never to sleep. */
    bool whole =
        walk.attributes.ended_by == OTF2_UNDEFINED_ATTRIBUTE || reader_visit(reader, &visitor, &walk, error);
    end_location(&walk);
    longest_trim(scan->periods);
    pair_map_clear(&walk.residency_index);
    pair_map_clear(&walk.frequency_index);
    pair_map_clear(&walk.cause_index);
    return whole;
}

void idle_sums_clear(struct idle_sums *scan)
{
    g_array_unref(scan->residencies);
    g_array_unref(scan->frequencies);
    g_array_unref(scan->causes);
    g_array_unref(scan->periods);
}
