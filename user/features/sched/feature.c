/* Why threads did not run: the queues of the CPUs, and sleeps with their stacks. */
#include "features/sched/feature.h"

const struct feature sched_feature = {
    .views = PARTS(view, &sched_view, &offcpu_view),
};
