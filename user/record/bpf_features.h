/* What the kernel's BPF offers, found by loading tiny programs that are never attached. */
#pragma once

#include <bpf/bpf.h>
#include <stdbool.h>
#include <stddef.h>

struct bpf_feature {
    const char *name;
    const char *needs; /* what a kernel must be to have it */
    bool (*probe)(void);
};

/* Those that recording cannot do without. Probing takes the privileges of recording. Ends with a zero row. */
extern const struct bpf_feature bpf_features[];

/* The descriptor of a program that only returns 0; negative on failure. `target` is a BTF id, or 0. */
int bpf_load_empty_program(enum bpf_prog_type type, enum bpf_attach_type attach_type, int target);

/* 0 when bpf() reaches the kernel's own checks; otherwise the errno of whatever refused it before. */
int bpf_syscall_refusal(void);

/* Programs load, but may not use the helper that reads kernel memory: the mark of lockdown. */
bool bpf_kernel_reads_withheld(void);

/* Which of these tracepoints a tp_btf program can attach to. Each call reads the kernel's BTF. */
void bpf_find_tracepoints(const char *const *names, size_t count, bool *found);
