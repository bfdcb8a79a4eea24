/* The recording options of each family of sources, in a file of its own. */
#pragma once

#include "cli/command.h"
#include "record/config.h"

/* Where each group's ids begin, for the options that have no letter. */
enum {
    CALL_OPTIONS = 1000,
    PROBE_OPTIONS = 1100,
    KERNEL_OPTIONS = 1200,
    COUNTER_OPTIONS = 1300,
    POLLED_OPTIONS = 1400,
    SYSSTAT_OPTIONS = 1500,
    SIZE_OPTIONS = 1600,
    MPI_OPTIONS = 1700,
    OPENMP_OPTIONS = 1800,
    EXPERIMENT_OPTIONS = 1900,
    CLUSTER_OPTIONS = 2000,
};

struct option_group {
    const struct option_spec *options;
    bool (*take)(struct record_config *config, int id, const char *value, GError **error);
    /* Optional. After the last option: fills in defaults, and refuses what does not go together. */
    bool (*complete)(struct record_config *config, GError **error);
    /* Optional. */
    void (*clear)(struct record_config *config);
};

extern const struct option_group call_options, probe_options, kernel_options, counter_options, polled_options,
    sysstat_options, size_options, mpi_options, openmp_options, experiment_options, cluster_options;

/* Appends every group's rows. */
void option_groups_list(GArray *options);

/* NULL when no group has that option. */
const struct option_group *option_groups_find(int id);

bool option_groups_complete(struct record_config *config, GError **error);
void option_groups_clear(struct record_config *config);
