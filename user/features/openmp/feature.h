#pragma once

#include "base/feature.h"

extern const struct feature openmp_feature;

extern const struct option_group openmp_options;
extern const struct source openmp_source;
extern const struct probe_family openmp_family;
extern const struct view openmp_view;
