/* Which values to poll, and how often. */
#pragma once

#include "base/units.h"

struct plugin_request {
    char *name;
    GStrv events;
};

struct polled_config {
    uint64_t interval_ns; /* 0 unless -i is given */
    GArray *registers;    /* struct msr; NULL for none */
    bool energy;
    bool sensors;
    bool frequency;

    GArray *plugins; /* plugin_request; NULL for none */
    const char *plugin_path;
    uint64_t plugin_timeout_ns;
    bool plugins_as_root;
};

static inline uint64_t polled_interval(const struct polled_config *config)
{
    return config->interval_ns ? config->interval_ns : 100 * NS_PER_MS;
}
