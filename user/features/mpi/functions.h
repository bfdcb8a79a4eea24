/* The MPI functions that are probed, and what their arguments mean. */
#pragma once

#include <otf2/otf2.h>
#include <stdbool.h>

#include "mpi_records.h"

/* Names may begin with MPI_ or PMPI_. False for one that is not probed. Leaves the entry and the library 0.
 */
bool mpi_function_find(const char *name, struct mpi_function *function);

OTF2_RegionRole mpi_function_role(const char *name);
