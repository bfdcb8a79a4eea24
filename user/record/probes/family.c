#include "record/probes/family.h"

#include "features/mpi/probes.h"

const struct probe_family *const probe_families[PROBE_FAMILIES] = {
    [MPI_FAMILY] = &mpi_family, [OPENMP_FAMILY] = &openmp_family};
