#pragma once

#include "base/feature.h"

extern const struct feature sched_feature;

extern const struct view sched_view, offcpu_view;
