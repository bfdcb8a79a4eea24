/* What a merge says at its end: what it corrected, and what remains. */
#pragma once

#include "tools/merge/input_scan.h"

struct merge_summary {
    struct sync_point_counts sync_points;
    struct clock_outcome clocks;
    uint64_t length_ns;
    uint64_t events;
    uint64_t bytes;
};

/* Whatever makes the result doubtful, so that the archive keeps it too. */
void summary_add_notes(const struct merge_summary *summary, const struct input_scan *scan);

void summary_print_merge(const struct merge_summary *summary, const struct input_scan *scan,
                         const char *output);
