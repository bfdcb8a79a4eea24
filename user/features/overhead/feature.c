/* What the recording costs its target, and keeping that within --max-overhead. */
#include "features/overhead/feature.h"

const struct feature overhead_feature = {
    .sources = PARTS(source, &overhead_source),
    .replayers = PARTS(replayer, &overhead_replayer),
};
