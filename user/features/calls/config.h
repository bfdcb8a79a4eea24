/* Which calls and waits to record, and which of them to keep. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "call_records.h"

struct call_config {
    GArray *syscalls; /* the uint32_t functions of features/calls/syscall_table.h; NULL for none */
    bool posix_io;
    bool no_stacks;
    bool no_filter;
    uint32_t filters;    /* of enum call_filter */
    double max_overhead; /* in percent; 100 for no budget */
    bool max_overhead_given;
    uint64_t min_duration_ns;
    bool off_cpu;
    uint64_t off_cpu_threshold_ns;
};
