/* Keeping an archive within a size or a window. journal/thinning/ does the work. */
#include "features/size/feature.h"

const struct feature size_feature = {
    .options = &size_options,
    .replayers = PARTS(replayer, &thinned_replayer),
};
