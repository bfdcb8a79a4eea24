/* The target's cgroup, and those above it that set a limit: a job's is often not on the leaf. */
#include <string.h>

#include "base/units.h"
#include "features/sysstat/tables.h"

#define CGROUP_TIME(name, text) STAT_COUNTER("cgroup::" name, "s", text), .exponent = -6

static const struct series_member members[] = {
    [CGROUP_USER_TIME] = {CGROUP_TIME("user_time", "in user code")},
    [CGROUP_SYSTEM_TIME] = {CGROUP_TIME("system_time", "in the kernel")},
    [CGROUP_PERIODS] = {STAT_COUNTER("cgroup::periods", "#", "periods of cpu.max in which it ran")},
    [CGROUP_THROTTLED_PERIODS] = {STAT_COUNTER("cgroup::throttled_periods", "#",
                                               "periods in which it used up its quota")},
    [CGROUP_THROTTLED_TIME] = {CGROUP_TIME("throttled_time", "held back by cpu.max, over all CPUs")},
    [CGROUP_CPU_LIMIT] = {STAT_LEVEL("cgroup::cpu_limit", "#", "cpu.max, in CPUs"), .exponent = -3},
    [CGROUP_CPU_PRESSURE] = {CGROUP_TIME("cpu_pressure", "some task waited for a CPU")},
    [CGROUP_MEMORY] = {STAT_LEVEL("cgroup::memory", "B", "memory.current")},
    [CGROUP_MEMORY_HIGH] = {STAT_LEVEL("cgroup::memory_high", "B", "memory.high")},
    [CGROUP_MEMORY_LIMIT] = {STAT_LEVEL("cgroup::memory_limit", "B", "memory.max")},
    [CGROUP_SWAP] = {STAT_LEVEL("cgroup::swap", "B", "memory.swap.current")},
    [CGROUP_ANONYMOUS] = {STAT_LEVEL("cgroup::anonymous", "B", "pages without a file")},
    [CGROUP_FILE] = {STAT_LEVEL("cgroup::file", "B", "page cache")},
    [CGROUP_MAJOR_FAULTS] = {STAT_COUNTER("cgroup::major_faults", "#", "page faults that needed I/O")},
    [CGROUP_HIGH_EVENTS] = {STAT_COUNTER("cgroup::high_events", "#", "times that it passed memory.high")},
    [CGROUP_LIMIT_EVENTS] = {STAT_COUNTER("cgroup::limit_events", "#", "times that it reached memory.max")},
    [CGROUP_OOM_KILLS] = {STAT_COUNTER("cgroup::oom_kills", "#", "processes killed for lack of memory")},
    [CGROUP_MEMORY_PRESSURE] = {CGROUP_TIME("memory_pressure", "some task waited for memory")},
};

static const struct {
    const char *name;
    struct stat_field fields[6];
} keyed_files[] = {
    {"cpu.stat",
     {{"user_usec", 0, CGROUP_USER_TIME, 1},
      {"system_usec", 0, CGROUP_SYSTEM_TIME, 1},
      {"nr_periods", 0, CGROUP_PERIODS, 1},
      {"nr_throttled", 0, CGROUP_THROTTLED_PERIODS, 1},
      {"throttled_usec", 0, CGROUP_THROTTLED_TIME, 1}}},
    {"cpu.pressure", {{"some", 3, CGROUP_CPU_PRESSURE, 1}}},
    {"memory.stat",
     {{"anon", 0, CGROUP_ANONYMOUS, 1},
      {"file", 0, CGROUP_FILE, 1},
      {"pgmajfault", 0, CGROUP_MAJOR_FAULTS, 1}}},
    {"memory.events",
     {{"high", 0, CGROUP_HIGH_EVENTS, 1},
      {"max", 0, CGROUP_LIMIT_EVENTS, 1},
      {"oom_kill", 0, CGROUP_OOM_KILLS, 1}}},
    {"memory.pressure", {{"some", 3, CGROUP_MEMORY_PRESSURE, 1}}},
};

static void take_number(struct stat_reading *reading, struct stat_item *item, unsigned member,
                        const char *folder, const char *name)
{
    uint64_t value = 0;
    if (stat_file_number(reading, NULL, &value, "%s/%s", folder, name))
        stat_add(item, member, value);
}

/* Where there is none, v2 says "max" and v1 says -1. */
uint64_t cgroup_cpu_limit(struct stat_reading *reading, const char *folder, bool is_v1)
{
    uint64_t quota_and_period[2] = {0};
    const char *text = is_v1 ? NULL : stat_file(reading, "%s/cpu.max", folder);
    if (text)
        stat_numbers(text, quota_and_period, 2);
    if (is_v1 && stat_file_number(reading, NULL, &quota_and_period[0], "%s/cpu.cfs_quota_us", folder))
        stat_file_number(reading, NULL, &quota_and_period[1], "%s/cpu.cfs_period_us", folder);
    return quota_and_period[1] ? quota_and_period[0] * 1000 / quota_and_period[1] : 0;
}

bool cgroup_take_throttling(struct stat_reading *reading, struct stat_item *item, const char *folder,
                            bool is_v1)
{
    const struct stat_field fields[] = {
        {"nr_periods", 0, CGROUP_PERIODS, 1},
        {"nr_throttled", 0, CGROUP_THROTTLED_PERIODS, 1},
        {is_v1 ? "throttled_time" : "throttled_usec", 0, CGROUP_THROTTLED_TIME, 1},
        {0}};
    stat_take_lines(item, stat_file(reading, "%s/cpu.stat", folder), fields);
    if (!(item->present & STAT_BIT(CGROUP_THROTTLED_TIME)))
        return false;
    item->values[CGROUP_THROTTLED_TIME] /= is_v1 ? NS_PER_US : 1;
    stat_add(item, CGROUP_CPU_LIMIT, cgroup_cpu_limit(reading, folder, is_v1));
    return true;
}

static void take_limits(struct stat_reading *reading, struct stat_item *item, const char *folder)
{
    uint64_t cpu_limit = cgroup_cpu_limit(reading, folder, false);
    if (cpu_limit)
        stat_add(item, CGROUP_CPU_LIMIT, cpu_limit);
    take_number(reading, item, CGROUP_MEMORY_HIGH, folder, "memory.high");
    take_number(reading, item, CGROUP_MEMORY_LIMIT, folder, "memory.max");
}

static void take_usage(struct stat_reading *reading, struct stat_item *item, const char *folder)
{
    for (size_t i = 0; i < G_N_ELEMENTS(keyed_files); i++)
        stat_take_lines(item, stat_file(reading, "%s/%s", folder, keyed_files[i].name),
                        keyed_files[i].fields);
    take_number(reading, item, CGROUP_MEMORY, folder, "memory.current");
    take_number(reading, item, CGROUP_SWAP, folder, "memory.swap.current");
}

static void read_cgroups(struct stat_reading *reading)
{
    g_autofree char *folder = g_strdup(reading->cgroup_folder);
    /* The true root has no such file, and no figures of its own. */
    for (bool is_leaf = true; folder && stat_file(reading, "%s/cgroup.type", folder); is_leaf = false) {
        const char *name =
            folder + (g_str_has_prefix(folder, reading->cgroup_mount) ? strlen(reading->cgroup_mount) : 0);
        struct stat_item item = {.name = *name ? name : "/"};
        take_limits(reading, &item, folder);
        if (is_leaf || item.present)
            take_usage(reading, &item, folder);
        stat_emit(reading, &item);
        char *last_slash = strrchr(folder, '/');
        if (!last_slash)
            break;
        *last_slash = '\0';
    }
}

const struct stat_table cgroup_table = {SYSSTAT_CGROUP, SERIES_OF_DEVICE, STAT_MEMBERS(members),
                                        .read = read_cgroups,
                                        .absence = "the target is not within one cgroup v2 below the root"};
