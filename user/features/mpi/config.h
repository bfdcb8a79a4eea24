/* Whether and how to record MPI. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct mpi_config {
    bool enabled;
    bool profile;
    GPtrArray *libraries; /* the values of --mpi-library, or NULL */
};
