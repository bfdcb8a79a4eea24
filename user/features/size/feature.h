#pragma once

#include "base/feature.h"

extern const struct feature size_feature;

extern const struct option_group size_options;
extern const struct replayer thinned_replayer;
