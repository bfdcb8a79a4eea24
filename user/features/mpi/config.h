/* Whether and how to record MPI. */
#pragma once

#include "features/mpi/feature.h"
#include "record/option_group.h"

struct mpi_config {
    bool enabled;
    bool profile;
    GPtrArray *libraries; /* the values of --mpi-library, or NULL */
};

static inline struct mpi_config *mpi_config(const struct record_config *config)
{
    return config_of_group(config, &mpi_options);
}
