#pragma once

#include "base/feature.h"

extern const struct feature cpu_activity_feature;

extern const struct option_group cpu_activity_options;
extern const struct source irq_source, idle_source;
extern const struct reducer cpu_activity_reducer;
extern const struct replayer cpu_activity_replayer;
extern const struct view irq_view, idle_view;
