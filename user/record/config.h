/* What to record: the command line, checked and in plain form. */
#pragma once

#include <time.h>

#include "features/calls/config.h"
#include "features/counters/config.h"
#include "features/cpu_activity/config.h"
#include "features/metrics/config.h"
#include "features/mpi/config.h"
#include "features/openmp/config.h"
#include "features/probes/config.h"
#include "features/sysstat/config.h"
#include "perf/events.h"
#include "record/cluster_config.h"
#include "record/size_config.h"
#include "records.h"
#include "symbols/dwarf/naming.h"

enum {
    DEFAULT_FREQUENCY = 997
};

struct sampling_config {
    bool enabled;
    bool rate_given;
    bool asked_for; /* by an option, and not only by default */
    struct event event;
    uint64_t frequency; /* exactly one of these two is set */
    uint64_t period;
    enum call_graph call_graph;
    uint32_t stack_bytes;
    bool stack_changes;
};

struct record_config {
    char **command; /* NULL for none */
    GArray *pids;   /* uint32_t */
    bool all_cpus;
    bool sidecar;
    const char *cgroup;
    char *container; /* the start of its id */
    bool drop_root;
    const char *user;
    uint64_t delay_ns;
    uint64_t duration_ns; /* 0 for no limit */

    const char *output; /* a template; NULL for the default */
    const char *journal_folder;
    uint64_t rotate_ns; /* 0 for one archive */
    uint64_t keep;      /* 0 for all */
    char *command_line;
    clockid_t clock;
    const char *clock_name;
    enum dwarf_mode dwarf;

    uint64_t ring_bytes; /* 0 for the default */
    bool scheduling;
    struct sampling_config sampling;
    struct call_config calls;
    struct probe_config probes;
    struct kernel_config kernel;
    struct counter_config counters;
    struct polled_config polled;
    struct sysstat_config sysstat;
    struct size_config size;
    struct mpi_config mpi;
    struct openmp_config openmp;
    struct cluster_config cluster;
    const char *experiment; /* NULL for none */
};

static inline enum scope_kind config_scope(const struct record_config *config)
{
    if (config->cgroup || config->container)
        return SCOPE_CGROUP;
    return config->all_cpus || config->sidecar ? SCOPE_SYSTEM : SCOPE_TREE;
}

static inline bool config_has_cpu_timelines(const struct record_config *config)
{
    return config->scheduling && !config->cluster.for_user &&
           (config->all_cpus || config_scope(config) == SCOPE_CGROUP || config->kernel.interrupts ||
            config->kernel.idle);
}

static inline bool config_has_calls(const struct record_config *config)
{
    return config->calls.syscalls || config->calls.posix_io || probe_config_has_calls(&config->probes) ||
           config->mpi.enabled || config->openmp.enabled;
}

static inline bool config_copies_stacks(const struct record_config *config)
{
    return config->sampling.call_graph == CALL_GRAPH_DWARF &&
           (config->sampling.enabled || config->calls.off_cpu ||
            (config_has_calls(config) && !config->calls.no_stacks));
}

static inline bool config_names_kernel_frames(const struct record_config *config)
{
    return (config->sampling.enabled && !config->sampling.event.attr.exclude_kernel) ||
           config->calls.off_cpu || probe_config_has_kernel_frames(&config->probes);
}
