/* The one list of features. A new one needs its line here. */
#include "cli/experiments.h"
#include "features/block/feature.h"
#include "features/calls/feature.h"
#include "features/cluster/feature.h"
#include "features/counters/feature.h"
#include "features/cpu_activity/feature.h"
#include "features/fpe/feature.h"
#include "features/metrics/feature.h"
#include "features/mpi/feature.h"
#include "features/openmp/feature.h"
#include "features/overhead/feature.h"
#include "features/preload/feature.h"
#include "features/probes/feature.h"
#include "features/profile/feature.h"
#include "features/sched/feature.h"
#include "features/size/feature.h"
#include "features/sysstat/feature.h"
#include "features/threads/feature.h"
#include "tools/advice/feature.h"

/* Options and views are listed in this order, and sources start in it. The overhead's source watches all
 * others. */
const struct feature *const features[] = {
    &experiment_feature, &profile_feature,      &threads_feature,  &sched_feature,   &calls_feature,
    &probes_feature,     &fpe_feature,          &mpi_feature,      &openmp_feature,  &preload_feature,
    &block_feature,      &cpu_activity_feature, &counters_feature, &metrics_feature, &sysstat_feature,
    &size_feature,       &cluster_feature,      &overhead_feature, &advice_feature,  NULL,
};
