/* perf's counters and tracepoints. */
#include "features/counters/feature.h"

const struct feature counters_feature = {
    .options = &counter_options,
    .sources = PARTS(source, &counters_source, &tracepoints_source),
    .reducer = &counters_reducer,
    .replayers = PARTS(replayer, &counters_replayer, &tracepoints_replayer),
    .views = PARTS(view, &counters_view),
};
