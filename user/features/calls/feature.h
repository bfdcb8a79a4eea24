#pragma once

#include "base/feature.h"

extern const struct feature calls_feature;

extern const struct option_group call_options;
extern const struct source calls_source;
extern const struct reducer calls_reducer;
extern const struct replayer calls_replayer;
extern const struct view calls_view, io_view;
