/* All probed files, and which processes each is probed in. For one thread at a time. */
#pragma once

#include "probe_records.h"
#include "record/probes/inherited_files.h"
#include "record/probes/return_safety.h"

enum probe_reach {
    REACH_PROCESSES,   /* links for each one in scope */
    REACH_INHERITED,   /* events that tasks pass on */
    REACH_WHOLE_FILES, /* only where every process is recorded */
};

struct file_set {
    struct probe_context shared;
    enum probe_reach reach;
    struct linkage linkage;      /* of the command */
    struct return_safety safety; /* all false unless the command is all that is recorded */
    GPtrArray *files;
    GHashTable *processes;             /* the kernel's pids, by those that we see */
    struct inherited_files *inherited; /* for REACH_INHERITED */
    GHashTable *copiers;    /* by visible pid, until when to look for copies of code in that process */
    _Atomic bool is_ending; /* nothing more is attached, but delays still count */
    int changes_waiting;    /* for the worker; atomic */
};

/* Sets up the rest, once `shared`, `reach`, `linkage` and `safety` are. */
void file_set_init(struct file_set *set);
/* Before the first process is added. */
void file_set_inherit(struct file_set *set, struct probe_events *events);
void file_set_clear(struct file_set *set);

/* Before the start: the pattern names this file. Takes over the descriptor. */
void file_set_add(struct file_set *set, int file, const char *path, const struct probe_pattern *pattern);
/* Fails when a pattern is of no use in any of its files. */
bool file_set_start(struct file_set *set, const GPtrArray *patterns, bool all_are_held, GError **error);

/* `parent` is 0 unless the process was forked, at that time. */
void file_set_add_process(struct file_set *set, struct probed_process process, uint32_t parent,
                          uint64_t time);
/* One that is held before its exec, and gets every probe now. */
void file_set_add_command(struct file_set *set, struct probed_process process);
void file_set_remove_process(struct file_set *set, uint32_t visible_pid);
/* A thread of the process exited, or took the main thread's place by exec. */
void file_set_follow_thread(struct file_set *set, uint32_t visible_pid, uint64_t time, bool by_exec);
/* After the start. Takes over the mapping, and the descriptor, which is -1 when the file is gone. */
void file_set_add_mapping(struct file_set *set, uint32_t visible_pid, int descriptor,
                          struct file_mapping *mapping, const GPtrArray *patterns, uint64_t time);

/* Inherited probes stay until inherited_files_renew(). */
void file_set_drop_function(struct file_set *set, uint32_t function);

/* The process has made memory executable that may hold a copy of probed code, or may get one until then. */
void file_set_suspect_copy(struct file_set *set, uint32_t visible_pid, uint64_t until);
/* In those processes, or in all. */
void file_set_repair_copies(struct file_set *set, bool in_all);
void file_set_explain_trap(struct file_set *set, const struct stray_trap *trap);
