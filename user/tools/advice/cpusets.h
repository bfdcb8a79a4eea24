/* The sets of CPUs that the recorded threads were allowed, and how idle each was. */
#pragma once

#include "report/rows.h"
#include "tools/advice/time_bins.h"

struct cpuset {
    const char *host;
    const char *list; /* as "0-3,8" */
    GHashTable *cpus;
    GArray *idle_spans; /* belongs to cpusets.c */
    bool hides_quotas;
};

struct cpusets {
    struct rows all;
    struct rows series;
};

struct cpusets cpusets_new(void);
void cpusets_clear(struct cpusets *cpusets);

/* Takes any metric event. */
void cpusets_read(struct cpusets *cpusets, const char *host, uint64_t time, const struct trace_metric *metric,
                  const double *values);

/* The smallest that has this CPU; NULL for none. */
const struct cpuset *cpusets_find(const struct cpusets *cpusets, const char *host, uint32_t cpu);
bool cpuset_has(const struct cpuset *cpuset, uint32_t cpu);

/* Whether the absence of a throttled cgroup on that host proves that there was none. */
bool cpusets_know_quotas(const struct cpusets *cpusets, const char *host);

/* The set's idle time beyond `known`, which is that of some of its CPUs. False when it was not recorded. */
bool cpuset_other_idle_time(const struct cpuset *cpuset, const struct bin_scale *scale,
                            const struct time_bins *known, struct time_bins *other);
