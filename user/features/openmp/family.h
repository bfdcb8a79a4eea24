#pragma once

#include <stdbool.h>

/* By the file's name alone. */
bool openmp_is_runtime(const char *path);
