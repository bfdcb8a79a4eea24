#pragma once

#include "base/feature.h"

extern const struct feature sysstat_feature;

extern const struct option_group sysstat_options;
extern const struct source process_totals_source;
extern const struct poller sysstat_poller, cpu_limits_poller;
extern const struct view cpu_view, memory_view, disk_view, net_view, nfs_view, cifs_view, ib_view,
    lustre_view;
