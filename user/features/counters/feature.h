#pragma once

#include "base/feature.h"

extern const struct feature counters_feature;

extern const struct option_group counter_options;
extern const struct source counters_source, tracepoints_source;
extern const struct reducer counters_reducer;
extern const struct replayer counters_replayer, tracepoints_replayer;
extern const struct view counters_view;
