/* MPI's functions as BPF knows them. */
#pragma once

#include "format/mpi_functions.h"

/* Names may begin with MPI_ or PMPI_. False for one that is not probed. Leaves the entry and the library 0.
 */
bool mpi_function_find(const char *name, struct mpi_function *function);

/* For the manual. */
void mpi_functions_print(void);
