#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Replaces the folder's journal by the archive, and prints the summary. `path` is only for messages.
 * However it ends, the folder holds a whole archive or the journal, and perhaps both.
 */
bool finish_folder(int folder, const char *path, GError **error);

/* For good. The owner controls all that is in the folder, so root must not act on it. */
bool finish_become_owner(int folder, const char *path, GError **error);
