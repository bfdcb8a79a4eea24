/* How the files of OpenMP runtimes are named. */
#pragma once

#include <stdbool.h>

/* Without ".so". Ends with NULL. */
extern const char *const openmp_runtimes[];

/* By the file's name alone. */
bool openmp_is_runtime(const char *path);
