/* The performance monitoring units that sysfs describes. Names match in any letter case. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>

/* What the functions below take as `root`, outside tests. */
#define PMU_ROOT "/sys/bus/event_source/devices"

/* Sets the type and config words from `terms`: event names, `field=value` and `flag`, between commas. */
bool pmu_encode(const char *root, const char *pmu, const char *terms, struct perf_event_attr *attr,
                GError **error);

bool pmu_has_event(const char *root, const char *pmu, const char *event);

/* The first PMU that has the event, or NULL. */
char *pmu_find_by_event(const char *root, const char *event);

/* Appends every `pmu/event/`, as strings for g_free. */
void pmu_add_names(const char *root, GPtrArray *names);

/* The PMUs that a name stands for: itself, or else the boxes of a unit, as `imc` does for `uncore_imc_0`. */
GStrv pmu_find_boxes(const char *root, const char *pmu);

/* The caller frees the strings, which may be NULL. */
struct pmu_traits {
    char *cpus;     /* where its events can be opened, unless that is everywhere */
    bool is_uncore; /* each of those CPUs stands for a package or another shared part */
    char *unit;
    double scale; /* 0 for none */
};

/* Of the PMU with this type, and of the event that `name` gives in the form pmu/event/, if it does. */
struct pmu_traits pmu_traits(const char *root, const char *name, unsigned type);
