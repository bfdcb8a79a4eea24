/* How OpenMP's calls are named in an archive: "!$omp CONSTRUCT @REGION", or outside any without the region.
 */
#pragma once

#include "openmp_records.h"

#define CONSTRUCT_PREFIX "!$omp "
#define REGION_MARK " @"

static inline const char *construct_name(enum construct construct)
{
    static const char *const names[CONSTRUCTS] = {
        [CONSTRUCT_FORK] = CONSTRUCT_PREFIX "fork",
        [CONSTRUCT_IMPLICIT_BARRIER] = CONSTRUCT_PREFIX "implicit barrier",
        [CONSTRUCT_PARALLEL] = CONSTRUCT_PREFIX "parallel",
        [CONSTRUCT_BARRIER] = CONSTRUCT_PREFIX "barrier",
        [CONSTRUCT_CRITICAL] = CONSTRUCT_PREFIX "critical",
        [CONSTRUCT_LOCK] = CONSTRUCT_PREFIX "lock",
        [CONSTRUCT_ORDERED] = CONSTRUCT_PREFIX "ordered",
        [CONSTRUCT_TASK] = CONSTRUCT_PREFIX "task",
    };
    return names[construct];
}

/* The construct whose probes see this one. */
static inline enum construct construct_probed_as(enum construct construct)
{
    return construct < CONSTRUCT_PARALLEL ? CONSTRUCT_PARALLEL : construct;
}
