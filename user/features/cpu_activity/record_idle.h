/* Recording idle states without disturbing them. */
#pragma once

#include "record/config.h"

/* Whether idle states are recorded, and nothing else that needs the loader's frequent rounds. */
bool idle_lets_cpus_sleep(const struct record_config *config);

/* Where the loader then stays: the first CPU that it may use. BPF wakes it when that one is awake anyway. */
unsigned idle_home_cpu(void);
