#pragma once

#include "base/feature.h"

extern const struct feature overhead_feature;

extern const struct source overhead_source;
extern const struct replayer overhead_replayer;
