#include "tools/advice/throttling.h"

#include "features/sysstat/cgroup_hierarchy.h"
#include "report/rows.h"

static void add_counter(struct throttled_cgroup *cgroup, const struct host_counter *counter)
{
    cgroup->host = counter->host;
    cgroup->name = counter->metric->scope;
    if (counter->name == COUNTER_CPU_LIMIT && counter->last > 0)
        cgroup->cpus = counter->last;
    cgroup->periods += counter->name == COUNTER_PERIODS ? counter->growth : 0;
    cgroup->throttled_periods += counter->name == COUNTER_THROTTLED_PERIODS ? counter->growth : 0;
    if (counter->name != COUNTER_THROTTLED_TIME)
        return;
    cgroup->throttled_s += counter->growth;
    for (int bin = 0; bin < BIN_COUNT; bin++)
        cgroup->bins.of[bin] += counter->bins.of[bin];
}

/* A cgroup and one above it hold the same threads back, often at the same time. */
static bool is_outdone(const GPtrArray *cgroups, guint index)
{
    const struct throttled_cgroup *own = cgroups->pdata[index];
    for (guint i = 0; i < cgroups->len; i++) {
        const struct throttled_cgroup *other = cgroups->pdata[i];
        if ((other->throttled_s > own->throttled_s ||
             (other->throttled_s == own->throttled_s && i < index)) &&
            (cgroup_path_is_within(own->name, other->name) || cgroup_path_is_within(other->name, own->name)))
            return true;
    }
    return false;
}

struct throttling throttling_of(const struct host_counters *counters, const char *host)
{
    struct rows cgroups = rows_new(sizeof(struct throttled_cgroup));
    for (guint i = 0; i < counters->all->len; i++) {
        const struct host_counter *counter = counters->all->pdata[i];
        if (counter->host == host && counter->name >= COUNTER_THROTTLED_TIME &&
            counter->name <= COUNTER_CPU_LIMIT)
            add_counter(rows_find(&cgroups, g_quark_from_string(counter->metric->scope), 0), counter);
    }
    struct throttling all = {0};
    for (guint i = 0; i < cgroups.all->len; i++) {
        const struct throttled_cgroup *cgroup = cgroups.all->pdata[i];
        if (is_outdone(cgroups.all, i))
            continue;
        if (!all.worst.name || cgroup->throttled_s > all.worst.throttled_s)
            all.worst = *cgroup;
        all.throttled_s += cgroup->throttled_s;
        for (int bin = 0; bin < BIN_COUNT; bin++)
            all.bins.of[bin] += cgroup->bins.of[bin];
    }
    rows_clear(&cgroups);
    return all;
}

void throttling_add_finding(const struct advice_scan *scan, const struct throttled_cgroup *cgroup,
                            struct loss loss, struct verdict *verdict)
{
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_CGROUP_THROTTLING, loss,
            verdict_text(verdict, "%s%s", cgroup->name, scan_on_host(scan, verdict, cgroup->host)),
            verdict_text(verdict,
                         "The cgroup used up its quota of %.2f CPUs in %.0f of %.0f periods, and was held "
                         "back for %.2f s, summed over the CPUs.",
                         cgroup->cpus, cgroup->throttled_periods, cgroup->periods, cgroup->throttled_s),
            "Raise the quota (cpu.max or cpu.cfs_quota_us; docker --cpus, limits.cpu in Kubernetes, CPUQuota "
            "in systemd), or start no more threads than the quota has CPUs.",
            "--view cpu --by cgroup"});
}
