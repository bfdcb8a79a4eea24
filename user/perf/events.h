/* perf events by the names that perf and lo2s users type. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct event {
    char *name; /* as typed, without surrounding space */
    /* What to count: type, config*, exclude_* and precise_ip. The caller adds how. */
    struct perf_event_attr attr;
};

/* An unknown name gets the nearest known ones in its error. Does not open the event. */
bool event_parse(const char *text, struct event *event, GError **error);
/* The same, with the PMUs described below `pmu_root` instead of sysfs. */
bool event_parse_below(const char *pmu_root, const char *text, struct event *event, GError **error);
void event_clear(struct event *event);

/* One name for each PMU that `text` stands for: each kind of core, or each box of a unit. At least one. */
GStrv event_expand(const char *pmu_root, const char *text);

/* cpu-clock and task-clock: their count is nanoseconds on a CPU. */
bool event_counts_time(const struct event *event);

/* perf_event_open(2), close-on-exec. -1 with errno on failure. */
int event_open(const struct perf_event_attr *attr, int pid, int cpu);

enum event_support {
    EVENT_ABSENT,
    EVENT_FORBIDDEN, /* to this user, so the kernel does not say more */
    EVENT_COUNTS,
    EVENT_SAMPLES,
};

/* Found by opening the event without enabling it. */
enum event_support event_probe(const struct perf_event_attr *attr);
enum event_support event_probe_cycles(void);

/* kernel.perf_event_max_sample_rate, in Hz. 0 when unknown. */
uint64_t event_max_sample_rate(void);

/*
 * Why event_open() failed for sampling with `error_number`, and what to do. Returns false.
 * A frequency above the kernel's limit is recognised when `event->attr` holds it.
 */
bool event_explain_failure(const struct event *event, int error_number, GError **error);

/* The same, for an event that only counts. */
bool event_explain_count_failure(const char *name, const struct perf_event_attr *attr, int error_number,
                                 GError **error);

/* --list-events: the events that this machine has, and whether each can drive sampling. */
void event_list(FILE *out);

/* --list-tracepoints: every `group:name`, sorted. Warns instead when tracefs is closed to us. */
void tracepoint_list(FILE *out);

static inline bool event_is_of_syscalls(const char *name)
{
    return g_str_has_prefix(name, "syscalls:") || g_str_has_prefix(name, "raw_syscalls:");
}
