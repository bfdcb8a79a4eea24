/* `top` from start to end: a recording whose journal is read at once, and kept nowhere. */
#pragma once

#include "tools/top/page.h"

struct monitor_config {
    struct page page;
    bool has_view; /* otherwise plain output shows both */
    uint64_t interval_ns;
    uint64_t iterations; /* 0 for no limit */
    uint64_t rows;       /* of plain output; 0 for all */
};

/* Returns the exit status. */
int monitor_run(const struct record_config *recording, const struct monitor_config *config);
