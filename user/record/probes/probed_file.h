/* One binary's uprobes and markers, set on the whole file or in single processes. For one thread at a time.
 */
#pragma once

#include "base/proc.h"
#include "record/probes/family.h"
#include "record/probes/links.h"
#include "record/probes/plan.h"
#include "record/probes/registry.h"
#include "symbols/elf/identity.h"

/* What all files share. */
struct probe_context {
    const struct probe_family *family; /* or NULL */
    struct tracer_bpf *bpf;
    const struct bpf_program *at_site;
    const struct bpf_program *at_return;
    const struct bpf_program *at_earlier_return; /* or NULL; for links beside inherited events */
    const struct bpf_program *at_marker;
    int marker_sites; /* the map */
    uint32_t marker_count;
    volatile uint8_t *generations; /* BPF's, by function */
    struct probe_registry *registry;
    struct closer *closer;
    enum dwarf_mode dwarf;
};

/* Both are 0 for every process. */
struct probed_process {
    uint32_t pid; /* the kernel's */
    uint32_t visible_pid;
};

/* Where a process last mapped a file's code. */
struct file_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint64_t accounted_until; /* the registry knows of the time that it was unprobed before this */
    char path[];              /* as that process sees it */
};

/* For g_free(). */
struct file_mapping *file_mapping_new(const struct mapping_report *report);

struct probed_file {
    int file;
    char *path;
    struct file_identity identity;
    GPtrArray *patterns;
    struct probe_plan *plan; /* NULL while there is nothing to attach */
    uint64_t found_late_at;  /* 0 for a file that was probed from the start */

    /* These two belong to copied_code.c. */
    GArray *sites;
    uint32_t first_copier;

    /* The rest belongs to probed_file.c. */
    uint32_t first_function;
    uint32_t first_marker;
    GHashTable *attachments; /* by visible pid */
    GHashTable *mappings;    /* likewise */
};

/* Takes over the descriptor. */
struct probed_file *probed_file_new(int file, const char *path, const struct file_identity *identity);
void probed_file_free(struct probed_file *file, struct probe_context *shared);

/* Takes over the plan, and names its functions in the registry. */
bool probed_file_adopt(struct probed_file *file, struct probe_context *shared, struct probe_plan *plan,
                       GError **error);

bool probed_file_has_return_probes(const struct probed_file *file);
bool probed_file_is_attached(const struct probed_file *file, uint32_t visible_pid);

/* Takes over the mapping. */
void probed_file_add_mapping(struct probed_file *file, uint32_t visible_pid, struct file_mapping *mapping);
void probed_file_fork_mapping(struct probed_file *file, uint32_t parent, uint32_t child);
/* NULL unless the file has a plan, and the process has mapped it. */
struct file_mapping *probed_file_find_mapping(const struct probed_file *file, uint32_t visible_pid);

/* Appends the probes of all functions that have not been dropped, as struct probe_batch. */
void probed_file_list(const struct probed_file *file, const struct probe_context *shared, GArray *batches);

/* All or nothing. A process that is gone is no failure. */
bool probed_file_attach(struct probed_file *file, struct probe_context *shared, struct probed_process process,
                        GError **error);
/*
 * A thread of the process exited at `time`, or took the main thread's place by exec. Where the probes were
 * set for a thread that is gone, sets them for another, and tells the registry what was missed.
 */
bool probed_file_follow_thread(struct probed_file *file, struct probe_context *shared, uint32_t visible_pid,
                               uint64_t time, bool by_exec, GError **error);
/* The process mapped the file at `time`, perhaps while the probes were set for no live thread. */
void probed_file_note_mapping(const struct probed_file *file, struct probe_context *shared,
                              uint32_t visible_pid, uint64_t time);
/* Also forgets its mapping. */
void probed_file_detach(struct probed_file *file, struct probe_context *shared, uint32_t visible_pid);

/* For good, in every process. Does nothing for a function of another file. */
void probed_file_drop_function(struct probed_file *file, struct probe_context *shared, uint32_t function);
