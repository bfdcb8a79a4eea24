/* What launchers tell a rank through its environment, in the order of a struct mpi_process_record. */
#pragma once

#include "mpi_records.h"

/* Each rank is followed by its size. An inner launcher comes before the one that may have started it. */
enum launcher_variable {
    OPEN_MPI_RANK,
    OPEN_MPI_SIZE,
    PMI_RANK,
    PMI_SIZE,
    SLURM_RANK,
    SLURM_SIZE,
    PMIX_JOB,
    PALS_JOB,
    SLURM_JOB,
    SLURM_STEP,
    LAUNCHER_VARIABLES
};

_Static_assert(LAUNCHER_VARIABLES == MPI_VARIABLES, "a record has a place for each");

static const char *const launcher_variables[LAUNCHER_VARIABLES] = {
    "OMPI_COMM_WORLD_RANK=", "OMPI_COMM_WORLD_SIZE=", "PMI_RANK=",  "PMI_SIZE=",     "SLURM_PROCID=",
    "SLURM_STEP_NUM_TASKS=", "PMIX_NAMESPACE=",       "PALS_APID=", "SLURM_JOB_ID=", "SLURM_STEP_ID="};
