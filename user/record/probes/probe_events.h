/*
 * Probes as tracefs events. The kernel sets their breakpoints only in processes that have a perf event on
 * them, and a new task can inherit that. A link can name only one process, or all of them; and a perf event
 * that brings its own uprobe fails every fork that would inherit it.
 */
#pragma once

#include "record/probes/links.h"

struct tracer_bpf;

/* What all families share. For any thread. */
struct probe_events;

/* Before BPF is loaded. NULL where we may not define events. */
struct probe_events *probe_events_new(struct tracer_bpf *bpf);
/* Once it is loaded. False with errno. */
bool probe_events_start(struct probe_events *events);
void probe_events_free(struct probe_events *events);

/* The process that removes the definitions if we are killed. It must get no probes. */
uint32_t probe_events_cleaner(const struct probe_events *events);

/*
 * True before Linux 6.12. At a switch between a task and one that has inherited all its perf events, the
 * kernel then swaps the two sets. Whichever exits first takes the other's probes along, unless that one has
 * pins.
 */
bool probe_events_need_pins(const struct probe_events *events);

/* Sets with one serial are replaced together. */
uint32_t probe_events_next_serial(struct probe_events *events);
/* Between these two, a trap that both serials have probes for counts once. One replacement waits for another.
 */
void probe_events_begin_replacing(struct probe_events *events, uint32_t old_serial, uint32_t new_serial);
void probe_events_end_replacing(struct probe_events *events);

/* One event for each program among some batches. */
struct event_set;

/* No process has the probes yet. NULL with errno. */
struct event_set *event_set_new(struct probe_events *events, const GArray *batches, uint32_t serial);
/* After all that event_set_open() gave has been closed. Waits for the kernel. */
void event_set_free(struct event_set *set);

/*
 * Gives a thread's process the probes in whatever it maps from now on, and likewise all tasks that the thread
 * creates. A pin is for that thread alone. Appends to `handles`, and is false with errno.
 */
bool event_set_open(struct event_set *set, uint32_t visible_tid, bool as_pin, GArray *handles);
/* Sets the breakpoints in what those processes have mapped already. False with errno. */
bool event_set_apply(struct event_set *set);
/* Also ends the probes of the tasks that have inherited them. Empties the array. */
void probe_events_close(struct probe_events *events, GArray *handles);
