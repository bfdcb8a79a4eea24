/* How much of a recording to keep. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct size_config {
    uint64_t max_bytes; /* 0 for no limit */
    uint64_t window_ns; /* of the flight recorder; 0 for the whole run */
    bool in_memory;
};
