/* The processes in scope and their address spaces. Changes come in time order, and never while samples are
 * read. */
#pragma once

#include "symbols/address_space.h"

struct process_ids {
    uint32_t pid; /* the kernel's */
    uint32_t visible_pid;
    uint32_t own_pid;
    uint32_t parent_pid; /* the kernel's; 0 when out of scope */
};

struct process {
    struct process_ids ids;
    uint32_t visible_parent_pid;
    struct address_space space;

    /* The rest belongs to processes.c. */
    unsigned threads;
    struct binary *jit;
    uint64_t born_at;   /* 0 when it was found running */
    uint64_t read_at;   /* when /proc was read for it */
    bool exec_reported; /* by perf, and not yet by BPF */
};

struct processes;

struct processes *processes_new(struct binaries *binaries);
void processes_free(struct processes *processes);

/* For a recording without stacks: no file is opened, and nothing counts as mapped. */
void processes_ignore_mappings(struct processes *processes);

/* `copied_pid` is the process that forked; where it is 0 or unknown, a new process's mappings are read from
 * /proc. */
void processes_add_thread(struct processes *processes, const struct process_ids *ids, uint32_t copied_pid,
                          uint64_t time);
/* The kernel has given this pid to a new process, whose predecessor's end may have been lost. */
void processes_reuse_pid(struct processes *processes, uint32_t pid);
void processes_remove_thread(struct processes *processes, uint32_t pid, uint64_t time);

/* From perf, which reports on every process: the others' reports are ignored. */
void processes_begin_exec(struct processes *processes, uint32_t visible_pid, uint64_t time);
void processes_map(struct processes *processes, uint32_t visible_pid, const struct mapping_report *report,
                   uint64_t time);
/* From BPF. */
void processes_finish_exec(struct processes *processes, uint32_t pid, uint64_t time);

/*
 * Perf lost reports from `time` on. Any address may have held anything meanwhile, so nothing counts as mapped
 * until the loss has ended and /proc has been read again. Losses may overlap.
 */
void processes_begin_loss(struct processes *processes, uint64_t time);
void processes_end_loss(struct processes *processes);

/* Once every sample up to the last change has been read. */
void processes_forget_past(struct processes *processes);

/* NULL when unknown. */
const struct process *processes_find(const struct processes *processes, uint32_t pid);
const struct process *processes_find_visible(const struct processes *processes, uint32_t visible_pid);
