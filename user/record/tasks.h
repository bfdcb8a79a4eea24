/* The threads in scope. Puts BPF's task records and perf's mapping reports in one order, and applies them. */
#pragma once

#include "record/side_band.h"
#include "record/tracer.h"

struct tasks;

/* The ring wakes the epoll descriptor `poller`. NULL on failure. */
struct tasks *tasks_new(struct tracer *tracer, struct processes *processes, struct gap_log *gaps, int poller,
                        GError **error);
void tasks_free(struct tasks *tasks);

/* What the side bands are to tell. */
const struct side_band_listener *tasks_listener(struct tasks *tasks);

/* A record that does not come from BPF. `path` is for an exec. */
void tasks_report(struct tasks *tasks, const struct task_record *record, const char *path);

/* Applies all that happened up to `limit`, which the side bands must have been read past. True after an exec.
 */
bool tasks_advance(struct tasks *tasks, uint64_t limit);

/* Closes the stream into the former journal, and lists the present threads in the new one, which may be NULL.
 */
void tasks_set_journal(struct tasks *tasks, struct journal *journal);
void tasks_flush(struct tasks *tasks);

unsigned tasks_count(const struct tasks *tasks);
