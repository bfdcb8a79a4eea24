/* A piece of code that processes map: a file, the vDSO, or one process's JIT code. */
#pragma once

#include <glib.h>
#include <stdatomic.h>

#include "symbols/dwarf/naming.h"
#include "symbols/unwind/unwind_table.h"

/* Where a binary is mapped, for opening it again. */
struct binary_origin {
    uint32_t pid;        /* as /proc has it */
    uint32_t parent_pid; /* likely has the same root, and outlives it */
    uint64_t start;
    uint64_t end;
};

/* What finds a process's perf map. Pids are those of its own namespace. */
struct jit_process {
    uint32_t own_pid;
    uint32_t forked_from; /* the process whose generated code it inherited, or 0 */
    uint32_t uid;
};

struct binary {
    uint32_t id; /* never reused */
    enum binary_kind kind;
    char *path;
    struct file_identity identity;
    struct jit_process jit;
    uint64_t wall_ns; /* when it was mapped; JIT: when its process began, or 0 */

    struct unwind_table *rules;   /* NULL until it is sampled, or when its file is lost */
    _Atomic uint32_t reported_in; /* the generation in which it was last sampled */

    /* The rest belongs to binaries.c. */
    GMutex lock;
    bool identified; /* otherwise only the inode is known */
    bool lost;
    bool is_unreadable; /* a sandbox failed on it, so other ways to the same file are not tried */
    int file;           /* JIT: its /tmp */
    uint64_t opened_at;
    char *key;
    unsigned references;
    GList idle_link;
    GList open_link;
};

/* The very file that was mapped, from wherever it can still be reached; sets its identity. Otherwise -1. */
int binary_open(struct binary *binary, const struct binary_origin *origin);
/* Likewise, on any thread and without the binary's lock. */
int binary_reopen(struct binary *binary, const struct binary_origin *origin);
