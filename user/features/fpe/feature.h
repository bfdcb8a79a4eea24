#pragma once

#include "base/feature.h"

extern const struct feature fpe_feature;

extern const struct option_group fpe_options;
extern const struct source fpe_source;
extern const struct view fpe_view;
