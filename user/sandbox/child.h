/* One sandbox, as its caller sees it. Nothing that it sends is trusted, and nothing waits for it for long. */
#pragma once

#include <sys/types.h>

#include "sandbox/sandbox.h"

struct sandbox_child {
    pid_t pid;
    int process; /* a pidfd: another thread may reap the child, and its number may then be used again */
    int socket;
};

/* Does not wait until it is ready. */
bool sandbox_child_start_spawner(struct sandbox_child *spawner, GError **error);
/* One thread at a time may use a spawner. After a failure, end it. */
bool sandbox_child_spawn(const struct sandbox_child *spawner, struct sandbox_child *child, GError **error);
/* Returns in both processes; the child finds `pid` 0 and its own end of the socket. */
bool sandbox_child_fork(struct sandbox_child *child, GError **error);

/* 0 once it is gone. */
uint64_t sandbox_child_cpu_time(const struct sandbox_child *child);

/* Whether a child that was left without a job is still there, and silent. */
bool sandbox_child_is_ready(const struct sandbox_child *child);

/* Gives a spawned child its job. Then, as for a forked one, serves it until it has answered. */
GBytes *sandbox_child_call(const struct sandbox_child *child, const struct sandbox_call *call,
                           GError **error);

void sandbox_child_kill(const struct sandbox_child *child);
/* Kills it, and frees what is left of it. */
void sandbox_child_end(struct sandbox_child *child);
