/* The pids and tids of a Chrome trace. Each is the true one, unless another host or an earlier task has it.
 */
#pragma once

#include <stdio.h>

#include "base/pair_map.h"
#include "tools/export/export.h"

struct chrome_track {
    uint32_t pid;
    uint32_t tid;
};

struct chrome_tracks {
    const struct export_request *request;
    struct pair_map known;
    uint32_t spare_ids;
    bool has_printed;
};

/* Prints the events that name a new process or thread. These are a file's first, so any other follows a
 * comma. */
struct chrome_track chrome_tracks_find(struct chrome_tracks *tracks, const struct trace_location *location,
                                       const struct trace_thread *thread, FILE *out);
