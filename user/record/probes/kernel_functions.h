/* The functions of the kernel and its modules that can be probed. */
#pragma once

#include <stdint.h>

#include "record/probes/pattern.h"

struct kernel_function {
    uint64_t address;
    char *symbol;
    char *title;  /* without a clone's suffix */
    char *module; /* "kernel" for its own */
    bool is_global;
};

/* An array of struct kernel_function. */
GArray *kernel_functions_read(void);

bool kernel_function_matches(const struct kernel_function *function, const struct probe_pattern *pattern);

/* Pointers into `functions`, one for each address. Fails for a pattern without matches, and past the limit.
 */
GPtrArray *kernel_functions_select(const GArray *functions, const GPtrArray *patterns, GError **error);
