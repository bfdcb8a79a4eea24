/* Whether and how to record MPI. */
#pragma once

#include "features/mpi/feature.h"
#include "record/option_group.h"

struct mpi_config {
    bool enabled;
    bool profile;
    bool is_probed;       /* and not preloaded */
    GPtrArray *libraries; /* the values of --mpi-library, or NULL */
};

static inline struct mpi_config *mpi_config(const struct record_config *config)
{
    return config_of_group(config, &mpi_options);
}

static inline void mpi_config_use_probes(struct record_config *config)
{
    mpi_config(config)->is_probed = config->needs.probed_calls = config->needs.user_probes = true;
    config_need_bpf(config, config->command && !config->pids->len ? "--instrument uprobes"
                                                                  : "--mpi on a running process");
}
