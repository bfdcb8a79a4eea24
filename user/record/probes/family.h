/*
 * Probes that an option brings along, such as --mpi: it knows its libraries and their functions, and has a
 * BPF program of its own. They get no return probes, and arguments are intact at each entry.
 */
#pragma once

#include "format/calls.h"
#include "record/config.h"

struct bpf_program;
struct planning;
struct plan_request;
struct probe_context;
struct probe_plan;
struct probed_file;
struct tracer_bpf;
struct traps;

struct probe_family {
    const char *option;
    enum function_kind kind;
    /* The notice for a recording in which no process mapped such a library; NULL for none. */
    const char *if_absent;
    const char *step_if_absent; /* optional; as base/hints.h takes it */

    bool (*is_wanted)(const struct record_config *config);
    /* It runs at every entry and exit, with a union site_cookie. */
    struct bpf_program *(*program)(struct tracer_bpf *bpf);
    /* The files to probe before anything has mapped them. */
    GPtrArray *(*find_files)(const struct record_config *config);
    /* For a file that a recorded process maps. */
    bool (*names_file)(const char *path);
    bool (*selects)(const char *symbol);
    /* Its part of plan_is_valid(), once the rest has passed: all that only it and its BPF program rely on. */
    bool (*accepts)(const struct probe_plan *plan, const struct plan_request *request);

    /* The rest is optional. */

    /* In place of `selects`; in the planner's sandbox. */
    void (*plan)(struct planning *planning);
    /* The file's functions have their numbers, and are about to be attached. On any thread. */
    void (*adopt)(const struct probe_context *shared, const struct probed_file *file);
    /* Whether the default budget must leave the function alone. Such functions go all at once, or never. */
    bool (*is_essential)(const char *name);
    /* For a number that it has reserved: the planned function whose probes serve it, or 0; and its traps. */
    uint32_t (*resolve)(const struct tracer_bpf *bpf, uint32_t function, struct traps *traps);
    /* Appends to the plan's facts what `adopt` must know of the binary; in the planner's sandbox. */
    void (*examine)(struct planning *planning);
};

enum {
    PROBE_FAMILIES_MOST = 8
};

/* The features' families count from 1. NULL past the last, and for 0, which stands for --uprobe and --usdt.
 */
const struct probe_family *probe_family_at(unsigned index);
unsigned probe_family_index(const struct probe_family *family);
