/* What to record: the command line, checked and in plain form. */
#pragma once

#include <time.h>

#include "base/units.h"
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

/* Which calls and values to keep, and at what cost. */
struct limit_config {
    bool no_call_stacks;
    bool no_filter;
    uint32_t filters; /* of enum call_filter */
    uint64_t min_duration_ns;
    double max_overhead; /* in percent; 100 for no budget */
    bool max_overhead_given;
};

/* What the chosen features ask of the recorder. Their option groups fill it in. */
struct recording_needs {
    bool syscalls;            /* a program runs at each system call */
    bool syscall_tracepoints; /* a perf event does */
    bool probed_calls;        /* functions or events are recorded as calls */
    bool user_probes;         /* some of them in programs */
    bool preloaded_calls;     /* the command reports its own, around any that BPF sees */
    bool wait_stacks;
    bool kernel_frames; /* in the stacks of calls */
    bool cpu_timelines;
    bool quiet_cpus;              /* idle states are measured, so nothing should wake a CPU */
    const char *bpf_for;          /* an option that cannot do without BPF, or NULL */
    const char *lost_without_bpf; /* what a recording without BPF leaves out of a default, or NULL */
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
    const char *recorder_name; /* by which its commands find it; no other recorder on the machine has it */
    clockid_t clock;
    const char *clock_name;
    enum dwarf_mode dwarf;

    uint64_t ring_bytes; /* 0 for the default */
    bool scheduling;
    struct sampling_config sampling;
    uint64_t poll_interval_ns; /* 0 unless -i is given */
    struct limit_config limits;
    struct size_config size;
    struct cluster_config cluster;
    const char *experiment; /* NULL for none */

    GHashTable *of_groups; /* each feature's own part; see record/option_group.h */
    struct recording_needs needs;
    bool without_bpf; /* set by the recorder */
};

/* `option` may be NULL. Of several, the first is named. */
static inline void config_need_bpf(struct record_config *config, const char *option)
{
    if (!config->needs.bpf_for)
        config->needs.bpf_for = option;
}

static inline uint64_t config_poll_interval(const struct record_config *config)
{
    return config->poll_interval_ns ? config->poll_interval_ns : 100 * NS_PER_MS;
}

static inline enum scope_kind config_scope(const struct record_config *config)
{
    if (config->cgroup || config->container)
        return SCOPE_CGROUP;
    return config->all_cpus || config->sidecar ? SCOPE_SYSTEM : SCOPE_TREE;
}

static inline bool config_has_cpu_timelines(const struct record_config *config)
{
    return config->scheduling && !config->cluster.for_user &&
           (config->all_cpus || config_scope(config) == SCOPE_CGROUP || config->needs.cpu_timelines);
}

static inline bool config_has_calls(const struct record_config *config)
{
    return config->needs.syscalls || config->needs.probed_calls;
}

static inline bool config_copies_stacks(const struct record_config *config)
{
    return config->sampling.call_graph == CALL_GRAPH_DWARF &&
           (config->sampling.enabled || config->needs.wait_stacks ||
            (config_has_calls(config) && !config->limits.no_call_stacks));
}

static inline bool config_names_kernel_frames(const struct record_config *config)
{
    return (config->sampling.enabled && !config->sampling.event.attr.exclude_kernel) ||
           config->needs.wait_stacks || config->needs.kernel_frames;
}
