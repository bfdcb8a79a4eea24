/* Which functions to probe. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct probe_config {
    GPtrArray *user;   /* struct probe_pattern, for functions and markers; NULL for none */
    GPtrArray *kernel; /* likewise */
    bool fpe;
};

static inline bool probe_config_has_calls(const struct probe_config *config)
{
    return config->user || config->kernel || config->fpe;
}

static inline bool probe_config_has_kernel_frames(const struct probe_config *config)
{
    return config->kernel;
}
