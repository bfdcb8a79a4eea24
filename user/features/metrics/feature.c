/* Polled values: energy, sensors, registers, uncore events and Score-P plugins. */
/* Builds on: counters. */
#include "features/metrics/feature.h"

#include "record/polling/polled.h"

const struct feature metrics_feature = {
    .options = &metric_options,
    .sources = PARTS(source, &polled_source),
    .pollers = PARTS(poller, &uncore_poller, &msr_poller, &energy_poller, &sensors_poller, &frequency_poller,
                     &plugin_poller),
    .reducer = &metrics_reducer,
    .replayers = PARTS(replayer, &series_replayer),
    .views = PARTS(view, &energy_view, &metrics_view),
};
