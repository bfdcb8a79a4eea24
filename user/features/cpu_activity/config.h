/* Which of the CPUs' own activities to record. */
#pragma once

#include "features/cpu_activity/feature.h"
#include "record/option_group.h"

struct cpu_activity_config {
    bool interrupts;
    bool idle;
};

static inline struct cpu_activity_config *cpu_activity_config(const struct record_config *config)
{
    return config_of_group(config, &cpu_activity_options);
}
