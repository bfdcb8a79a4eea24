/* OpenMP's regions, barriers and locks. */
/* Builds on: calls, probes. */
#include "features/openmp/feature.h"

const struct feature openmp_feature = {
    .options = &openmp_options,
    .sources = PARTS(source, &openmp_source),
    .probe_family = &openmp_family,
    .views = PARTS(view, &openmp_view),
};
