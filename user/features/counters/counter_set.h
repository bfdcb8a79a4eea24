/* From the names after -E to the perf events behind them. */
#pragma once

#include "features/counters/config.h"

/* One name may stand for an event in each kind of core, or in each box of an uncore unit. */
struct counter_part {
    struct perf_event_attr attr;
    char *cpus; /* where it is opened, as sysfs lists them; NULL for everywhere */
};

struct counter {
    char *name; /* as typed */
    char *unit;
    double scale;
    bool is_uncore; /* it belongs to no thread */
    GArray *parts;
};

struct counter *counter_parse(const char *pmu_root, const char *name, GError **error);
void counter_free(struct counter *counter);

static inline const struct counter_part *counter_part_at(const struct counter *counter, guint index)
{
    return &g_array_index(counter->parts, struct counter_part, index);
}

bool counter_part_covers(const struct counter_part *part, unsigned cpu);

/* Opens and closes it on the first CPU that has it. */
bool counter_check(const struct counter *counter, unsigned cpu_count, GError **error);

/* `names` are between commas, as perf takes them. A name that is already there is skipped. */
bool counter_set_add(struct counter_config *config, const char *pmu_root, const char *names, GError **error);

/* Adds those that this machine has, and tells which it lacks. */
void counter_set_add_standard(struct counter_config *config);
