/* Calls of functions in programs and in the kernel, and static markers. */
/* Builds on: calls. */
#include "features/probes/feature.h"

const struct feature probes_feature = {
    .options = &probe_options,
    .sources = PARTS(source, &probes_source),
};
