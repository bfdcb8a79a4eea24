#pragma once

#include "base/feature.h"

extern const struct feature block_feature;

extern const struct option_group block_options;
extern const struct source block_source;
extern const struct reducer block_reducer;
extern const struct replayer block_replayer;
extern const struct view block_view;
