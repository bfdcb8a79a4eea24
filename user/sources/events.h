/* perf events by the names that perf and lo2s users type. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>

struct event {
    char *name; /* as typed, without surrounding space */
    /* What to count: type, config*, exclude_* and precise_ip. The caller adds how. */
    struct perf_event_attr attr;
};

/* An unknown name gets the nearest known ones in its error. Does not open the event. */
bool event_parse(const char *text, struct event *event, GError **error);
void event_clear(struct event *event);

/* cpu-clock and task-clock: their count is nanoseconds on a CPU. */
bool event_counts_time(const struct event *event);

/* perf_event_open(2), close-on-exec. -1 with errno on failure. */
int event_open(const struct perf_event_attr *attr, int pid, int cpu);

/* Why event_open() failed for sampling with `error_number`, and what to do. Returns false. */
bool event_explain_failure(const struct event *event, int error_number, GError **error);

/* --list-events: the events that this machine has, and whether each can drive sampling. */
void event_list(FILE *out);
