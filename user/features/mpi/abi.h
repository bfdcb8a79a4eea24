/* Where an MPI library keeps ranks and sizes, read from its own code and data. */
#pragma once

#include "mpi_records.h"
#include "record/probes/symbol_list.h"

/* All zeros, which is ABI_UNKNOWN, unless every part was found, and found once. For a sandbox only. */
struct mpi_library mpi_abi_read(struct image *image, const struct symbol_list *symbols);

/* Whether mpi_abi_read() could have returned this. */
bool mpi_abi_is_valid(const struct mpi_library *library);
