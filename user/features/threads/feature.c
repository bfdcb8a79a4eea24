/* How each process and thread spent its life, and which of them behave alike. */
/* Builds on: sysstat. */
#include "features/threads/feature.h"

const struct feature threads_feature = {
    .views = PARTS(view, &processes_view, &threads_view, &groups_view),
};
