/* What sar, iostat and pidstat show, and the CPU limits of the recorded threads. */
/* Builds on: metrics. */
#include "features/sysstat/feature.h"

const struct feature sysstat_feature = {
    .options = &sysstat_options,
    .sources = PARTS(source, &process_totals_source),
    .pollers = PARTS(poller, &sysstat_poller, &cpu_limits_poller),
    .views = PARTS(view, &cpu_view, &memory_view, &disk_view, &net_view, &nfs_view, &cifs_view, &ib_view,
                   &lustre_view),
};
