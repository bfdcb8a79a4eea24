#pragma once

#include "base/feature.h"

extern const struct feature cluster_feature;

extern const struct option_group cluster_options;
