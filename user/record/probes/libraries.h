/* Finding programs and libraries by name, before anything has mapped them. For one thread at a time. */
#pragma once

#include "record/probes/pattern.h"

/* The files that the dynamic linker would give a program, the program first. */
struct linkage {
    GPtrArray *paths;    /* without symbolic links */
    GHashTable *imports; /* that bear on return_safety.h, of all but the C library's own files */
    bool is_complete;    /* it is linked dynamically, and each file was found */
    bool has_only_libc;
};

/* `command` may be NULL, or name something that is no program. */
void linkage_read(struct linkage *linkage, const char *command);
void linkage_clear(struct linkage *linkage);

/*
 * The files that a pattern names, without symbolic links: among the linkage's; failing that, a program in
 * PATH or here; failing that, a library in LD_LIBRARY_PATH or the system's cache. `linkage` may be NULL.
 */
GPtrArray *libraries_find(const struct probe_pattern *pattern, const struct linkage *linkage);
/* By their names alone, so that no sandbox is started. Some may be no binaries for this machine. */
GPtrArray *libraries_find_unread(const struct probe_pattern *pattern);
