/* The threads of some processes and of their descendants, from /proc. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "records.h"

struct listed_thread {
    uint32_t tid;
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t cpu;
    enum task_state state; /* a runnable one counts as running, and one that is exiting as exited */
    char comm[COMM_BYTES];
};

/* False when it has exited. */
bool part_counts_read(uint32_t pid, uint32_t tid, struct listed_thread *thread);

/* Of struct listed_thread; parents come before their children. We and ours are no descendants. */
GArray *thread_list_read(const GArray *pids, bool with_descendants);

/* The process's pid in its own PID namespace. */
uint32_t thread_list_own_pid(uint32_t pid);
