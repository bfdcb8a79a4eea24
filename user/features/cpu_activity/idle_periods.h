/* The CPUs' stays in idle states: how long, what ended each, and whether a deeper state would have paid. */
#pragma once

#include "convert/timeline.h"

/* The activities' key for any idle state. */
#define IDLE_KEY UINT64_MAX

struct idle_periods;

struct idle_periods *idle_periods_new(struct timeline *timeline);
void idle_periods_free(struct idle_periods *periods);

/* ENTRY_IDLE_STATE and ENTRY_IDLE. */
void idle_periods_read(struct idle_periods *periods, const struct journal_entry *entry);

/* Before an interrupt is entered. It found the CPU in `state`; `name` is a string, or 0 for a soft one. */
void idle_periods_interrupt(struct idle_periods *periods, uint32_t cpu, uint64_t state, uint32_t name);

void idle_periods_close(struct idle_periods *periods);
void idle_periods_summarize(const struct idle_periods *periods, GString *text);
