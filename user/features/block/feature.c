/* Requests to block devices. */
#include "features/block/feature.h"

const struct feature block_feature = {
    .options = &block_options,
    .sources = PARTS(source, &block_source),
    .reducer = &block_reducer,
    .replayers = PARTS(replayer, &block_replayer),
    .views = PARTS(view, &block_view),
};
