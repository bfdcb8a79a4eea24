/* The recorder's side of the preload library. */
/* Builds on: mpi. */
#include "features/preload/feature.h"

const struct feature preload_feature = {
    .options = &preload_options,
    .sources = PARTS(source, &preload_source),
};
