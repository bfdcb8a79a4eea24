/* The scheduling half of the timeline. It stays balanced whichever records are missing. */
#pragma once

#include "archive/timeline.h"

#define NO_CPU UINT32_MAX

struct timeline_thread *timeline_find_thread(const struct timeline *timeline, uint64_t kernel_tid);
struct timeline_cpu *timeline_find_cpu(struct timeline *timeline, uint32_t number);

void states_read_switch(struct timeline *timeline, const struct journal_entry *entry);
void states_read_offline(struct timeline *timeline, const struct journal_entry *entry);
void states_read_wake(struct timeline *timeline, const struct journal_entry *entry);
void states_read_initial(struct timeline *timeline, const struct journal_entry *entry);

/* The thread was seen running, on `cpu` or on NO_CPU where that is not known. */
void states_saw_running(struct timeline *timeline, struct timeline_thread *thread, uint32_t cpu);

void states_saw_idle(struct timeline *timeline, struct timeline_cpu *cpu);

/* Adds an event to the thread's track, after whatever must come before it. */
void states_add_event(struct timeline *timeline, struct timeline_thread *thread, struct track_event event);

void states_end_thread(struct timeline *timeline, struct timeline_thread *thread);
void states_end_cpu(struct timeline *timeline, struct timeline_cpu *cpu);
