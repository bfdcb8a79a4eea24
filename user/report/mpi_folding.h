/* Samples inside the MPI library, or inside our wrappers, counted for the call that they are in. */
#pragma once

#include "report/profile.h"

/* A profile that the next two may change. Its original must outlive it. */
struct profile mpi_folding_copy(const struct profile *profile);
void mpi_folding_clear_copy(struct profile *copy);

/* Where --function does not pick the call, it may pick what is inside. Returns whether any sample moved. */
bool mpi_fold_library(struct profile *profile);

/* Only the wrappers. A sample that lies just outside its recorded call counts for the call's caller. */
void mpi_fold_wrappers(struct profile *profile);
