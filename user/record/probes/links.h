/* Attaching BPF programs to user and kernel code. Nothing here outlives this process. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct bpf_program;

/* Whether one link takes many probes. Otherwise each is a perf event. */
bool links_have_multi_uprobes(void);
bool links_have_multi_kprobes(void);

bool links_have_uprobes(void);
bool links_have_kprobes(void);

/* Chooses a SEC("uprobe") program for loading, in the form that links_add_uprobes() takes. */
void links_prepare_uprobe_program(struct bpf_program *program);
void links_prepare_kprobe_program(struct bpf_program *program);

struct uprobe {
    uint64_t offset;
    uint64_t semaphore; /* the offset of a counter that the kernel raises meanwhile, or 0 */
    uint64_t cookie;
};

/* Probes in one file that run one program. */
struct probe_batch {
    int file;
    const struct bpf_program *program;
    bool at_return;
    GArray *uprobes;
};

/* An array of them, which owns their `uprobes`. */
GArray *probe_batches_new(void);

struct uprobe_target {
    int file;
    /* As we see it; 0 for every process that maps the file. A perf event takes any live thread's id. */
    uint32_t pid;
    const struct bpf_program *program;
    bool at_return;
};

/* Both append descriptors to `links`, and are false with errno. What was appended stays attached. */
bool links_add_uprobes(GArray *links, const struct uprobe_target *target, const GArray *uprobes);
bool links_add_kprobes(GArray *links, const struct bpf_program *program, bool at_return,
                       const uint64_t *addresses, const uint64_t *cookies, size_t count);

/*
 * A multi link sets its breakpoints only while the process's main thread lives. These perf events, which run
 * nothing, set and keep them while the thread `tid` does. Appends and fails as the functions above.
 */
bool links_hold_breakpoints(GArray *links, int file, uint32_t tid, const GArray *uprobes);
/* Whether a multi link is known to run its program once the main thread has exited. */
bool links_outlive_main_thread(void);

/* For the errno of setting uprobes in any way. Always false. */
bool links_explain_failure(int error_number, GError **error);

/* The kernel takes a grace period or more over each link, so many threads wait side by side. */
struct closer;

struct closer *closer_new(void);
/* Takes over the descriptors, and empties the array. */
void closer_take(struct closer *closer, GArray *links);
/* Waits until all are closed. */
void closer_free(struct closer *closer);
