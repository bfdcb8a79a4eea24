/* The hardware, software and cache events that the kernel names alike on every machine. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>

/* Sets the type and config. Takes perf's aliases, in any letter case. */
bool generic_event_find(const char *name, struct perf_event_attr *attr);

/* Appends each event's main name, as strings for g_free. */
void generic_event_add_names(GPtrArray *names);
