/* Which system statistics to record. */
#pragma once

#include "features/sysstat/feature.h"
#include "record/option_group.h"

enum sysstat_group {
    SYSSTAT_CPU,
    SYSSTAT_LOAD,
    SYSSTAT_PRESSURE,
    SYSSTAT_MEMORY,
    SYSSTAT_PAGING,
    SYSSTAT_SWAP,
    SYSSTAT_DISK,
    SYSSTAT_NET,
    SYSSTAT_PROCESSES,
    SYSSTAT_CGROUP,
    SYSSTAT_NFS,
    SYSSTAT_CIFS,
    SYSSTAT_IB,
    SYSSTAT_LUSTRE,
    SYSSTAT_GROUPS,
};

struct sysstat_config {
    unsigned wanted;     /* a bit for each group */
    unsigned named;      /* of those, the ones whose absence is an error */
    char *cgroup_mount;  /* NULL without cgroup v2 */
    char *cgroup_folder; /* of --cgroup or --container, if it was found */
};

static inline bool sysstat_wants(const struct sysstat_config *config, enum sysstat_group group)
{
    return config->wanted >> group & 1;
}

static inline struct sysstat_config *sysstat_config(const struct record_config *config)
{
    return config_of_group(config, &sysstat_options);
}
