/*
 * Why a thread may have had no CPU, recorded with all scheduling: which CPUs its cpuset has, how long these
 * were idle in all, and how long a cgroup's quota held it back. See tools/advice/cpu_queues.c.
 */
#include "base/clock.h"
#include "base/kernel_files.h"
#include "features/sysstat/config.h"
#include "features/sysstat/tables.h"
#include "features/sysstat/thread_cgroups.h"
#include "format/cpu_limit_names.h"
#include "record/cpus.h"
#include "record/polling/polled.h"

/* New processes and a few quotas are looked at this often, since a cgroup may go with its last process. */
#define GLANCE_INTERVAL (100 * NS_PER_MS)
#define SCAN_INTERVAL NS_PER_S

enum {
    LOOK_UPS_AT_START = 64,
    LOOK_UPS_PER_GLANCE = 8,
    QUOTAS_PER_GLANCE = 4,
    QUOTA_MEMBERS = CGROUP_CPU_LIMIT + 1 - CGROUP_PERIODS,
};

static const struct series_member cpuset_members[] = {
    {STAT_LEVEL(CPUSET_CPUS, "#", "CPUs that recorded threads may use")},
    {STAT_LEVEL(CPUSET_QUOTAS_KNOWN, "#", "1 if each CPU quota above those threads is recorded")},
    {STAT_COUNTER(CPUSET_IDLE_TIME, "s", "idle, summed over those CPUs"), .exponent = -2},
};

/* A cpuset by its list of CPUs, or a cgroup with a quota by its path. */
struct limit {
    struct series *series; /* NULL before its first reading */
    uint64_t scan;         /* the last that found a thread under it */
    bool hides_quotas;
    uint64_t count; /* a cpuset's idle time so far; a quota's throttled periods at its last reading */
};

struct cpu_limits {
    struct series_log *log;
    struct series_class cpuset_class;
    struct series_class quota_class;
    struct stat_reading reading;
    struct cgroup_hierarchy cpu;
    struct cgroup_hierarchy cpuset;
    struct thread_cgroups *threads;
    bool for_user;
    char *job_folder;     /* with --for-user: the cgroups above it count other jobs too */
    char *sysstat_folder; /* --sysstat records this cgroup and those above it */

    GHashTable *cpusets;
    GHashTable *quotas;
    GArray *idle_totals; /* uint64_t by CPU, as are the next */
    GArray *idle_steps;  /* since the last scan */
    uint64_t scan;
    uint64_t began;
    uint64_t scan_due;
};

/* A reading would wake a CPU whose sleep --idle measures. */
static bool is_wanted(const struct record_config *config)
{
    return config->scheduling && !config->needs.quiet_cpus;
}

static void *create(struct poller_setup *setup, G_GNUC_UNUSED GError **error)
{
    const struct record_config *config = setup->config;
    g_autofree char *mountinfo = kernel_file_read("/proc/self/mountinfo");
    struct cpu_limits *limits = g_new(struct cpu_limits, 1);
    *limits = (struct cpu_limits){
        .log = setup->log,
        /* Idle time tells of the work of others. */
        .cpuset_class = {CPU_LIMITS_LOCATION, cpuset_members,
                         G_N_ELEMENTS(cpuset_members) - config->cluster.for_user},
        .quota_class = {CPU_LIMITS_LOCATION, cgroup_table.members + CGROUP_PERIODS, QUOTA_MEMBERS},
        .cpu = cgroup_hierarchy_find(mountinfo, "cpu"),
        .cpuset = cgroup_hierarchy_find(mountinfo, "cpuset"),
        .for_user = config->cluster.for_user,
        .job_folder = g_strdup(sysstat_config(config)->cgroup_folder),
        .sysstat_folder =
            sysstat_wants(sysstat_config(config), SYSSTAT_CGROUP) ? sysstat_target_cgroup(config) : NULL,
        .cpusets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .quotas = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .idle_totals = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
        .idle_steps = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
    };
    limits->threads = thread_cgroups_new(&limits->cpu, &limits->cpuset);
    stat_reading_init(&limits->reading, "");
    setup->interval_ns = GLANCE_INTERVAL;
    /* A busy host's idle time stands still, and a journal that is cut short must show that. */
    series_log_skip_repeats(setup->log, UINT_MAX);
    return limits;
}

static void destroy(void *state)
{
    struct cpu_limits *limits = state;
    thread_cgroups_free(limits->threads);
    cgroup_hierarchy_clear(&limits->cpu);
    cgroup_hierarchy_clear(&limits->cpuset);
    stat_reading_clear(&limits->reading);
    g_free(limits->job_folder);
    g_free(limits->sysstat_folder);
    g_hash_table_unref(limits->cpusets);
    g_hash_table_unref(limits->quotas);
    g_array_unref(limits->idle_totals);
    g_array_unref(limits->idle_steps);
    g_free(limits);
}

static struct limit *keep_limit(const struct cpu_limits *limits, GHashTable *table, const char *name)
{
    struct limit *limit = g_hash_table_lookup(table, name);
    if (!limit)
        g_hash_table_insert(table, g_strdup(name), limit = g_new0(struct limit, 1));
    limit->hides_quotas &= limit->scan == limits->scan;
    limit->scan = limits->scan;
    return limit;
}

/* In v2, only a cgroup whose parent has enabled the controller has its files. */
static char *read_cpu_list(const struct cgroup_hierarchy *hierarchy, const char *leaf)
{
    const char *file = hierarchy->is_v1 ? "cpuset.effective_cpus" : "cpuset.cpus.effective";
    g_autofree char *path = g_strdup(leaf);
    for (bool goes_on = path; goes_on; goes_on = cgroup_path_ascend(path)) {
        char *list = kernel_file_read("%s%s/%s", hierarchy->mount, path, file);
        if (list && *list)
            return list;
        g_free(list);
    }
    return kernel_file_read("/sys/devices/system/cpu/online");
}

/* False when the cgroup has a quota that must stay unrecorded. */
static bool find_quota(struct cpu_limits *limits, const char *path)
{
    g_autofree char *folder = g_strconcat(limits->cpu.mount, path, NULL);
    if (!cgroup_cpu_limit(&limits->reading, folder, limits->cpu.is_v1) ||
        (limits->sysstat_folder && cgroup_path_is_within(limits->sysstat_folder, folder)))
        return true;
    if (limits->for_user && !(limits->job_folder && cgroup_path_is_within(folder, limits->job_folder)))
        return false;
    keep_limit(limits, limits->quotas, path);
    return true;
}

static void find_limits(struct cpu_limits *limits, const struct cgroup_paths *paths)
{
    g_autofree char *path = g_strdup(paths->cpu);
    bool knows_quotas = path;
    for (bool goes_on = path; goes_on; goes_on = cgroup_path_ascend(path))
        knows_quotas &= find_quota(limits, path);
    g_autofree char *list = read_cpu_list(&limits->cpuset, paths->cpuset);
    if (list)
        keep_limit(limits, limits->cpusets, list)->hides_quotas |= !knows_quotas;
}

/* The kernel may move time between the two columns, so only their sum never falls. */
static void take_idle_time(void *context, const struct stat_item *cpu)
{
    struct cpu_limits *limits = context;
    g_array_set_size(limits->idle_totals, MAX(limits->idle_totals->len, cpu->cpu + 1));
    g_array_set_size(limits->idle_steps, MAX(limits->idle_steps->len, cpu->cpu + 1));
    uint64_t *total = &g_array_index(limits->idle_totals, uint64_t, cpu->cpu);
    uint64_t now = MAX(cpu->values[CPU_IDLE] + cpu->values[CPU_IOWAIT], *total);
    g_array_index(limits->idle_steps, uint64_t, cpu->cpu) = now - *total;
    *total = now;
}

static void put(const struct cpu_limits *limits, struct limit *limit, const struct series_class *class,
                const char *name, const uint64_t *values)
{
    if (!limit->series)
        limit->series =
            series_new(limits->log, class, (struct series_subject){.scope = SERIES_OF_DEVICE, .name = name});
    series_put(limit->series, values);
}

static void read_cpuset(void *list, void *pointer, void *context)
{
    const struct cpu_limits *limits = context;
    struct limit *limit = pointer;
    g_autoptr(GArray) cpus = cpu_list_parse(list);
    for (guint i = 0; i < cpus->len; i++)
        if (g_array_index(cpus, unsigned, i) < limits->idle_steps->len)
            limit->count += g_array_index(limits->idle_steps, uint64_t, g_array_index(cpus, unsigned, i));
    g_autofree char *name = g_strconcat(CPUSET_SCOPE_PREFIX, list, NULL);
    put(limits, limit, &limits->cpuset_class, name,
        (const uint64_t[]){cpus->len, !limit->hides_quotas, limit->count});
}

static void read_quota(struct cpu_limits *limits, const char *path, struct limit *limit, bool only_news)
{
    g_autofree char *folder = g_strconcat(limits->cpu.mount, path, NULL);
    struct stat_item item = {0};
    if (!cgroup_take_throttling(&limits->reading, &item, folder, limits->cpu.is_v1) ||
        (only_news && limit->count == item.values[CGROUP_THROTTLED_PERIODS]))
        return;
    limit->count = item.values[CGROUP_THROTTLED_PERIODS];
    put(limits, limit, &limits->quota_class, *path ? path : "/", item.values + CGROUP_PERIODS);
}

static void read_quotas(struct cpu_limits *limits, bool only_news)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, limits->quotas);
    for (void *path, *limit; g_hash_table_iter_next(&iterator, &path, &limit);)
        read_quota(limits, path, limit, only_news);
}

static gboolean drop_if_left(G_GNUC_UNUSED void *name, void *pointer, void *limits)
{
    struct limit *limit = pointer;
    bool was_left = limit->scan != ((const struct cpu_limits *)limits)->scan;
    if (was_left)
        g_clear_pointer(&limit->series, series_free);
    return was_left;
}

/* A limit that all threads have left is read once more. */
static void scan(struct cpu_limits *limits)
{
    limits->scan++;
    g_autoptr(GList) places = thread_cgroups_list(limits->threads);
    for (const GList *place = places; place; place = place->next)
        find_limits(limits, place->data);
    g_array_set_size(limits->idle_steps, 0);
    limits->reading.emit = take_idle_time;
    limits->reading.context = limits;
    if (!limits->for_user)
        cpu_table.read(&limits->reading);
    g_hash_table_foreach(limits->cpusets, read_cpuset, limits);
    read_quotas(limits, false);
    g_hash_table_foreach_remove(limits->cpusets, drop_if_left, limits);
    g_hash_table_foreach_remove(limits->quotas, drop_if_left, limits);
}

static void read_limits(void *state, enum poll_reason reason)
{
    struct cpu_limits *limits = state;
    uint64_t now = clock_now();
    limits->began = reason == POLL_FIRST ? now : limits->began;
    stat_reading_renew(&limits->reading);
    bool met_new = thread_cgroups_update(limits->threads,
                                         reason == POLL_FIRST ? LOOK_UPS_AT_START : LOOK_UPS_PER_GLANCE);
    if (met_new || reason != POLL_INTERVAL || now >= limits->scan_due) {
        scan(limits);
        /* Sooner at first, so that a short recording has several readings. */
        limits->scan_due = now + MIN(now - limits->began, SCAN_INTERVAL) - GLANCE_INTERVAL / 2;
    } else if (g_hash_table_size(limits->quotas) <= QUOTAS_PER_GLANCE) {
        read_quotas(limits, true);
    }
}

static void task_changed(void *state, const struct task_record *record)
{
    thread_cgroups_note(((struct cpu_limits *)state)->threads, record);
}

const struct poller cpu_limits_poller = {
    .name = "CPU limits",
    .is_default = true,
    .is_wanted = is_wanted,
    .create = create,
    .read = read_limits,
    .destroy = destroy,
    .task_changed = task_changed,
};
