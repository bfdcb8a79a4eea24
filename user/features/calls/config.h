/* Which system calls and waits to record. */
#pragma once

#include "features/calls/feature.h"
#include "record/option_group.h"

struct call_config {
    GArray *syscalls; /* the uint32_t functions of features/calls/syscall_table.h; NULL for none */
    bool posix_io;
    bool off_cpu;
    uint64_t off_cpu_threshold_ns;
};

static inline struct call_config *call_config(const struct record_config *config)
{
    return config_of_group(config, &call_options);
}
