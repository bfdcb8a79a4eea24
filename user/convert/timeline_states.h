/* The scheduling half of the timeline. It stays balanced whichever records are missing. */
#pragma once

#include "convert/timeline.h"

void states_read_switch(struct timeline *timeline, const struct journal_entry *entry);
void states_read_offline(struct timeline *timeline, const struct journal_entry *entry);
void states_read_wake(struct timeline *timeline, const struct journal_entry *entry);
void states_read_initial(struct timeline *timeline, const struct journal_entry *entry);

/* The thread was seen running, on `cpu` or on NO_CPU where that is not known. */
void states_saw_running(struct timeline *timeline, struct timeline_thread *thread, uint32_t cpu);

/* Adds an event of this moment to the thread's track, after whatever must come before it. It has no context.
 */
void states_add_event(struct timeline *timeline, struct timeline_thread *thread, struct track_event event);

/* After states_saw_running(). */
void states_add_sample(struct timeline *timeline, struct timeline_thread *thread, struct track_event sample,
                       enum stack_outcome outcome);
/* For a call, which is reported after it began. One that would precede the track's last event is moved up to
 * it. */
void states_add_past_event(struct timeline *timeline, struct timeline_thread *thread,
                           struct track_event event);

/* Before a call ends while its thread may be waiting. The wait goes on outside the call. */
void states_split_wait(struct timeline *timeline, struct timeline_thread *thread);

/* For a thread that is about to end. */
void states_end_wait(struct timeline *timeline, struct timeline_thread *thread);
/* As attributes of the thread's next event. */
void states_add_tally_site(struct timeline *timeline, struct timeline_thread *thread, struct tally_site site);

void states_end_thread(struct timeline *timeline, struct timeline_thread *thread);
