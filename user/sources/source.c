#include "sources/source.h"

const struct source *const sources[] = {&sched_source, &samples_source, NULL};
