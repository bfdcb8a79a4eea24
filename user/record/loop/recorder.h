#pragma once

#include "record/config.h"
#include "record/loop/supervisor.h"

struct engine;

/* One recording, from the first check to the finished archive. Returns our exit status. */
int recorder_run(const struct record_config *config);

/* What a recorder in a parallel job does otherwise. */
struct recorder_duty {
    void *context;
    /* In place of -o. A folder that is left open after a failure is discarded. */
    bool (*create_folder)(void *context, const struct account *owner, struct folder *folder, GError **error);
    void (*abandon_folder)(void *context);
    /* The folder was removed during the recording, and this is the new one. */
    void (*replace_folder)(void *context, const struct folder *folder);

    /* With these two it starts no command, and a signal is only a reason to `hurry`. `tend` runs after each
     * round and when `descriptor` is readable. It returns the nanoseconds until it is due, or 0 to end the
     * recording; with an error, that is discarded. */
    uint64_t (*tend)(void *context, struct engine *engine, bool hurry, GError **error);
    void (*end)(void *context);
    int descriptor;

    /* Results: */
    bool archived;
    int command_killed_by;
};

int recorder_run_for(const struct record_config *config, struct recorder_duty *duty);

/* Forks the command as the user that it is to run as, and holds it. */
bool recorder_prepare_command(const struct record_config *config, struct supervisor *supervisor,
                              GError **error);
