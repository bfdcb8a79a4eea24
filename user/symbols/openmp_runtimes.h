/* The libraries that implement OpenMP. */
#pragma once

#include <stdbool.h>

/* The starts of their files' names. Ends with NULL. */
extern const char *const openmp_runtimes[];

/* By the file's name alone. */
bool openmp_is_runtime(const char *path);
