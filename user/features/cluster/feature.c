/* The options for parallel jobs. record/cluster/ does the work. */
#include "features/cluster/feature.h"

const struct feature cluster_feature = {
    .options = &cluster_options,
};
