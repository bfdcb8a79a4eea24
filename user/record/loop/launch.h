/* The command. It is forked before we change anything that it would inherit, and waits until we are ready. */
#pragma once

#include "base/account.h"
#include "base/exit_status.h"
#include "base/signals.h"
#include "record/config.h"

struct launch {
    pid_t pid;   /* 0 once it has been reaped */
    int channel; /* -1 once it has been released */
    const char *program;
    bool stopped;
    bool dies_with_us; /* a launcher that kills us means the command */
    int exit_status;   /* as a shell would give it */
    int killed_by;     /* a signal, or 0 */
};

/* `user` may be NULL. */
bool launch_prepare(struct launch *launch, const struct record_config *config, const struct account *user,
                    const struct signals *signals, GError **error);

/* Lets it run. False, with exit_status set, when the program could not be started. */
bool launch_release(struct launch *launch, GError **error);

void launch_note_exit(struct launch *launch, int wait_status);

/* Ends a command that was never released. */
void launch_cancel(struct launch *launch);
