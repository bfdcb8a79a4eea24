/* The events of this processor model under their vendor's names, from libpfm4, which starts on first use. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>

/* Sets the type, the config words and the exclusions. `name` is `[pmu::]EVENT[:UMASK...]`. */
bool vendor_event_find(const char *name, struct perf_event_attr *attr);

/* Appends every `EVENT` or `EVENT:UMASK`, as strings for g_free. */
void vendor_event_add_names(GPtrArray *names);
