/* Reading a folder that is still being recorded. */
#pragma once

#include <glib.h>

/*
 * The path to read in place of `path`: a copy of it, unless a recorder is at work there. Then it is a
 * private, temporary archive of the journal so far, which goes when this process does. NULL on failure. Call
 * it while no other thread runs.
 */
char *live_snapshot(const char *path, GError **error);
