/* The kernel's tracepoints, whether or not the host has mounted tracefs. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* A descriptor of tracefs's root, or -1. A mount made for it is seen by nobody and ends when it is closed. */
int tracefs_open(GError **error);

/* Likewise, for writing to that file in it. */
int tracefs_open_to_write(const char *name);

/* False when there is no such tracepoint. `name` is `group:name`. */
bool tracefs_find_id(int tracefs, const char *name, uint64_t *id);

/* The text that describes its fields, or NULL. */
char *tracefs_read_format(int tracefs, const char *name);

/* Appends every `group:name`, sorted, as strings for g_free. */
void tracefs_add_names(int tracefs, GPtrArray *names);
