/* Our children and our signals: the command, and the process that converts a journal. */
#pragma once

#include <stdint.h>

#include "record/loop/launch.h"
#include "record/output/folder.h"

struct supervisor {
    struct signals signals;
    struct launch launch;
    int witness;
    int also_watched; /* a descriptor that ends any wait, or -1 */
    pid_t converter;  /* 0 when none runs */
    int converter_status;
    int converter_niceness;
    bool takes_dumps; /* SIGUSR1 asks for one, and is not passed on */
    bool wants_dump;
    unsigned stop_requests;
    int stop_signal; /* the last one */
    uint64_t stop_requested_at;
    bool limit_announced; /* that is the command's to act on, if there is one */
    uint64_t signals_read_at;
};

#define SUPERVISOR_INIT ((struct supervisor){.witness = -1, .also_watched = -1})

/* Waits for a signal, for one of two descriptors (or -1) or until `timeout_ns` has passed, and handles the
 * signals. */
void supervisor_wait(struct supervisor *supervisor, int first, int second, uint64_t timeout_ns);

/* Runs `recover` on the folder, in a process of its own that has none of our memory or privileges. */
bool supervisor_start_conversion(struct supervisor *supervisor, const struct folder *folder, bool quiet,
                                 GError **error);

/* The conversion's exit status. A second request to stop ends it early. */
int supervisor_finish_conversion(struct supervisor *supervisor, const struct folder *folder);
