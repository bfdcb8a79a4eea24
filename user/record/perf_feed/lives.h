/* The lives of threads without BPF: from /proc and perf's reports to the task records that BPF would send. */
#pragma once

#include "record/perf_feed/rings.h"

struct lives;

/* Attaches the rings' events to every thread in scope. NULL on failure. */
struct lives *lives_new(const struct feed_setup *setup, struct perf_feed_rings *rings, GError **error);
void lives_free(struct lives *lives);

/* Reads the rings of tasks, and reports all that happened up to `limit`. */
void lives_read(struct lives *lives, uint64_t limit);
/* Once the samples up to that limit have been read. */
void lives_forget_ended(struct lives *lives);
void lives_report_states(struct lives *lives);

/*
 * False for our own child before it has become the command. A thread that was born while we attached may also
 * have two events on a CPU, one inherited and one of its own, and only the first to be seen counts.
 */
bool lives_want_sample(struct lives *lives, uint32_t tid, unsigned cpu, uint64_t event, uint64_t time);
