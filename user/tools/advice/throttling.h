/* The time that cgroups' CPU quotas held threads back on one host. */
#pragma once

#include "tools/advice/scan.h"

/* One cgroup, over all of its series. */
struct throttled_cgroup {
    const char *host;
    const char *name; /* NULL where no cgroup with a quota was recorded */
    double cpus;
    double periods;
    double throttled_periods;
    double throttled_s; /* the kernel's count: once for each CPU, however many threads waited there */
    struct time_bins bins;
};

struct throttling {
    struct throttled_cgroup worst;
    double throttled_s; /* of all cgroups, as are the bins */
    struct time_bins bins;
};

struct throttling throttling_of(const struct host_counters *counters, const char *host);

void throttling_add_finding(const struct advice_scan *scan, const struct throttled_cgroup *cgroup,
                            struct loss loss, struct verdict *verdict);
