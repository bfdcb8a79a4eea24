/* Which values to poll. */
#pragma once

#include "base/units.h"
#include "features/metrics/feature.h"
#include "record/option_group.h"

struct plugin_request {
    char *name;
    GStrv events;
};

struct metric_config {
    GArray *registers; /* struct msr; NULL for none */
    bool energy;
    bool sensors;
    bool frequency;

    GArray *plugins; /* plugin_request; NULL for none */
    const char *plugin_path;
    uint64_t plugin_timeout_ns;
    bool plugins_as_root;
};

static inline struct metric_config *metric_config(const struct record_config *config)
{
    return config_of_group(config, &metric_options);
}
