/* System calls and POSIX I/O, and the ring and filters that all kinds of calls share. */
#include "features/calls/feature.h"

const struct feature calls_feature = {
    .options = &call_options,
    .sources = PARTS(source, &calls_source),
    .reducer = &calls_reducer,
    .replayers = PARTS(replayer, &calls_replayer),
    .views = PARTS(view, &calls_view, &io_view),
};
