/* Telling an MPI library by its symbols, whatever its name is. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Has the file read in a sandbox. */
bool mpi_is_implemented_in(const char *path);

/* That job. It answers with a number, 1 or 0, for the first of the files. */
GBytes *mpi_recognize(GBytes *request, const int *files);
