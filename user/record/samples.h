/* For samples that do not come through BPF. */
#pragma once

#include "record/source.h"

struct samples;

struct sample {
    uint64_t time;
    uint64_t period; /* as the kernel reports it, where that varies */
    uint32_t pid;
    uint32_t tid;
};

/* The period of inherited events cannot be changed, so they are slowed down by leaving samples out. */
bool samples_leave_out(struct samples *samples, unsigned cpu, struct sample *sample);

/* With the delivery's stack. */
void samples_add(struct samples *samples, const struct sample *sample, enum stack_outcome outcome,
                 const struct delivery *delivery);
