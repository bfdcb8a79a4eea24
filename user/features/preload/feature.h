#pragma once

#include "base/feature.h"

extern const struct feature preload_feature;

extern const struct option_group preload_options;
extern const struct source preload_source;
