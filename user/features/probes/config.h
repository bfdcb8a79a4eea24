/* Which functions to probe. */
#pragma once

#include "features/probes/feature.h"
#include "record/option_group.h"

struct probe_config {
    GPtrArray *user;   /* struct probe_pattern, for functions and markers; NULL for none */
    GPtrArray *kernel; /* likewise */
};

static inline struct probe_config *probe_config(const struct record_config *config)
{
    return config_of_group(config, &probe_options);
}
