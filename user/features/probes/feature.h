#pragma once

#include "base/feature.h"

extern const struct feature probes_feature;

extern const struct option_group probe_options;
extern const struct source probes_source;
