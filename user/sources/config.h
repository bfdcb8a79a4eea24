/* What to record: the command line, checked and in plain form. */
#pragma once

#include <time.h>

#include "records.h"
#include "sources/events.h"
#include "stacks/naming.h"

enum {
    DEFAULT_FREQUENCY = 997
};

struct sampling_config {
    bool enabled;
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
};

static inline enum scope_kind config_scope(const struct record_config *config)
{
    if (config->cgroup || config->container)
        return SCOPE_CGROUP;
    return config->all_cpus || config->sidecar ? SCOPE_SYSTEM : SCOPE_TREE;
}

static inline bool config_has_cpu_timelines(const struct record_config *config)
{
    return config->scheduling && (config->all_cpus || config_scope(config) == SCOPE_CGROUP);
}
