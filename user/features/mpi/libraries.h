/* Finding the MPI library before any rank has started. Paths are without symbolic links. */
#pragma once

#include "record/config.h"

/* Whether the file has the name of an MPI library, and not of one of its bindings. */
bool mpi_is_library_name(const char *path);

/* For --mpi-library: a path, a name, or the folder of an installation. No file is read yet. */
bool mpi_libraries_add_named(GPtrArray *named, const char *text, GError **error);

/*
 * Those that were named. Failing that, those of the programs on the command line. Failing that, the one
 * beside the launcher and those that the dynamic linker would find; but none where running processes will
 * tell.
 */
GPtrArray *mpi_libraries_find(const struct record_config *config);

/* Whether --mpi-library or the command names a program that has MPI inside it. */
bool mpi_libraries_are_static(const struct record_config *config);
