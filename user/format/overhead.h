/* The entries about what a recording cost its target. */
#pragma once

#include "format/entries.h"

/* Append only. */
enum overhead_part {
    OVERHEAD_SAMPLES,
    OVERHEAD_SCHEDULING,
    OVERHEAD_CALLS,
    OVERHEAD_PROBES,
    OVERHEAD_OTHER,
    OVERHEAD_PARTS,
};

/* ENTRY_OVERHEAD: nanoseconds since the journal's start, which a later entry supersedes. */
enum overhead_field {
    OVERHEAD_ELAPSED,
    OVERHEAD_RECORDER, /* our own CPU time */
    OVERHEAD_FIRST_PART,
};
