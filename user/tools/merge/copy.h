/* An input's events into the merged archive, with their references mapped and their times corrected. */
#pragma once

#include "tools/merge/unifier.h"

/* What must stay unique across inputs goes on from where the last one ended. */
struct copy_totals {
    uint64_t next_process;
    uint64_t next_sequence;
    uint64_t events;
};

/* Leaves each location's number of events in its definition. What cannot be read or copied is noted. */
void copy_events(struct reference_mapping *mapping, struct merge_source *source, struct copy_totals *totals);
