/* The probes of --mpi. */
#pragma once

#include "record/probes/family.h"

extern const struct probe_family mpi_family;
