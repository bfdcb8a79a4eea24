/* --kprobe: by fentry and fexit for a few functions, where the kernel allows that, and otherwise by kprobes.
 */
#pragma once

#include "record/probes/links.h"
#include "record/probes/registry.h"

struct tracer_bpf;
struct kernel_probes;

bool kernel_probes_have_fentry(void);

/* Chooses the programs, before they are loaded. */
struct kernel_probes *kernel_probes_new(const GPtrArray *patterns, struct tracer_bpf *bpf,
                                        struct probe_registry *registry, GError **error);
void kernel_probes_free(struct kernel_probes *probes, struct closer *closer);

bool kernel_probes_start(struct kernel_probes *probes, struct closer *closer, GError **error);
void kernel_probes_drop_function(struct kernel_probes *probes, struct closer *closer, uint32_t function);
