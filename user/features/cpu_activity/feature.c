/* What CPUs do besides running threads: interrupts, idle states and changes of frequency. */
#include "features/cpu_activity/feature.h"

const struct feature cpu_activity_feature = {
    .options = &cpu_activity_options,
    .sources = PARTS(source, &irq_source, &idle_source),
    .reducer = &cpu_activity_reducer,
    .replayers = PARTS(replayer, &cpu_activity_replayer),
    .views = PARTS(view, &irq_view, &idle_view),
};
