/* Keeping all our threads on one CPU, so that waking one of them wakes no other CPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct confinement;

struct confinement *confinement_begin(unsigned cpu);
/* Gives them back the CPUs that they had. */
void confinement_end(struct confinement *confinement);

/* Whether we have of late needed more than half of that CPU. */
bool confinement_is_tight(struct confinement *confinement, uint64_t now);
