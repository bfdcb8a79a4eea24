/* Time as the kernel's records carry it: CLOCK_MONOTONIC without our time namespace's offset. */
#pragma once

#include <stdint.h>
#include <time.h>

uint64_t clock_now(void);

/* Of all our threads together. */
uint64_t clock_cpu_time(void);

/* What to add to a record's time to get the reading of another clock. */
uint64_t clock_offset(clockid_t clock);
