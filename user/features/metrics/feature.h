#pragma once

#include "base/feature.h"

extern const struct feature metrics_feature;

extern const struct option_group metric_options;
extern const struct poller uncore_poller, msr_poller, energy_poller, sensors_poller, frequency_poller,
    plugin_poller;
extern const struct reducer metrics_reducer;
extern const struct replayer series_replayer;
extern const struct view energy_view, metrics_view;
