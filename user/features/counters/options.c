/* The options for perf counters and tracepoints. */
#include "base/message.h"
#include "base/units.h"
#include "features/counters/config.h"
#include "features/counters/counter_set.h"
#include "features/counters/tracepoint_format.h"
#include "perf/pmu.h"
#include "record/option_group.h"

enum {
    OPTION_STANDARD = GROUP_OPTION_FIRST,
    OPTION_USERSPACE,
    OPTION_FREQUENCY,
    OPTION_LEADER,
    OPTION_COUNT,
};

enum {
    CLOCK_COUNT_LEAST_NS = 10000
};

static const struct option_spec options[] = {
    {.help = "Counters and tracepoints"},
    {'E', "metric-event", "EVENT[,EVENT...]",
     "count these perf events for each thread; uncore ones are polled"},
    {OPTION_USERSPACE, "userspace-metric-event", "EVENT", "the same as -E"},
    {OPTION_STANDARD, "standard-metrics", NULL,
     "count instructions, cycles, cache and branch misses, floating-point operations, CPU time, faults and "
     "switches, as far as this machine can"},
    {OPTION_FREQUENCY, "metric-frequency", "HZ",
     "readings of the counters per second, besides those at samples and switches (default: 10 where no clock "
     "is sampled)"},
    {OPTION_LEADER, "metric-leader", "EVENT",
     "count this event too, and read the counters by it, not by time"},
    {OPTION_COUNT, "metric-count", "N", "one reading every N events of --metric-leader"},
    {'t', "tracepoint", "GROUP:EVENT",
     "record each hit of this tracepoint, with its fields; may hold * and ?"},
    {0},
};

static bool parse_positive(const char *text, uint64_t *count, GError **error)
{
    return units_parse_count(text, count, error) && (*count || fail(error, "it is zero.\nGive at least 1."));
}

static bool take_leader(struct counter_config *counters, const char *name, GError **error)
{
    if (counters->leader.name)
        return fail(error, "there can be only one leader.\nCount the other events with -E.");
    if (!event_parse(name, &counters->leader, error))
        return false;
    if (counters->leader.attr.type == PERF_TYPE_TRACEPOINT)
        return fail(error, "a tracepoint cannot lead.\nUse -e %s -c N: counters are read at each sample.",
                    counters->leader.name);
    return counter_set_add(counters, PMU_ROOT, name, error);
}

static bool take(struct record_config *config, int id, const char *value, GError **error)
{
    struct counter_config *counters = counter_config(config);
    switch (id) {
    case OPTION_STANDARD:
        counters->standard = true;
        return true;
    case OPTION_FREQUENCY:
        return parse_positive(value, &counters->frequency, error);
    case OPTION_COUNT:
        return parse_positive(value, &counters->leader_count, error);
    case OPTION_LEADER:
        return take_leader(counters, value, error);
    case 't':
        if (!counters->tracepoints)
            counters->tracepoints = g_ptr_array_new_with_free_func((GDestroyNotify)tracepoint_free);
        return tracepoints_add(counters->tracepoints, value, error);
    default:
        return counter_set_add(counters, PMU_ROOT, value, error);
    }
}

static bool check_pace(const struct counter_config *counters, GError **error)
{
    const struct event *leader = &counters->leader;
    if (leader->name && counters->frequency)
        return fail(error, "--metric-leader and --metric-frequency both set when counters are read.\n"
                           "Give one of them.");
    if (!leader->name != !counters->leader_count)
        return fail(error, "--metric-leader and --metric-count work only together.\n"
                           "Give both, or use --metric-frequency.");
    if (leader->name && event_counts_time(leader) && counters->leader_count < CLOCK_COUNT_LEAST_NS)
        return fail(error,
                    "--metric-count counts nanoseconds for '%s', and the kernel's least is %d.\n"
                    "Raise it, or use --metric-frequency.",
                    leader->name, CLOCK_COUNT_LEAST_NS);
    uint64_t most = counters->frequency ? event_max_sample_rate() : 0;
    if (most && counters->frequency > most)
        return fail(error,
                    "--metric-frequency is above the kernel's limit of %" G_GUINT64_FORMAT " Hz.\nLower it.",
                    most);
    return true;
}

static bool has_syscall_tracepoint(const struct counter_config *counters)
{
    bool found = false;
    for (guint i = 0; counters->tracepoints && i < counters->tracepoints->len; i++)
        found |= event_is_of_syscalls(((const struct tracepoint *)counters->tracepoints->pdata[i])->name);
    for (guint i = 0; counters->of_threads && i < counters->of_threads->len; i++)
        found |= event_is_of_syscalls(((const struct counter *)counters->of_threads->pdata[i])->name);
    return found;
}

static bool complete(struct record_config *config, GError **error)
{
    struct counter_config *counters = counter_config(config);
    if (!check_pace(counters, error))
        return false;
    if (counters->standard)
        counter_set_add_standard(counters);
    if (counters->leader.name && !counters->of_threads)
        return fail(error,
                    "'%s' belongs to no thread, and cannot lead.\nCount it with -E; -i sets the interval.",
                    counters->leader.name);
    if (counters->frequency && !counters->of_threads)
        message_notice(
            "--metric-frequency does nothing without a thread's counter; -i paces polled metrics.");
    config->needs.syscall_tracepoints = has_syscall_tracepoint(counters);
    if (counters->of_threads)
        config_need_bpf(config, counters->standard ? "--standard-metrics" : "-E");
    if (counters->tracepoints && counters->tracepoints->len)
        config_need_bpf(config, "-t");
    return true;
}

static void clear(struct record_config *config)
{
    g_clear_pointer(&counter_config(config)->of_threads, g_ptr_array_unref);
    g_clear_pointer(&counter_config(config)->uncore, g_ptr_array_unref);
    g_clear_pointer(&counter_config(config)->tracepoints, g_ptr_array_unref);
    event_clear(&counter_config(config)->leader);
}

const struct option_group counter_options = {options, sizeof(struct counter_config), take, complete,
                                             .clear = clear};
