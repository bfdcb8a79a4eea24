/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the kernel keeps about a task's uprobes. Without CONFIG_UPROBES none of it exists. */
#pragma once

#include "kernel_types.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct return_instance {
    unsigned long stack;
    unsigned long orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    unsigned long vaddr;
    unsigned long xol_vaddr;
    struct return_instance *return_instances;
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct mm_struct___uprobes {
    struct uprobes_state uprobes_state;
};

struct task_struct___uprobes {
    struct mm_struct___uprobes *mm;
    struct uprobe_task *utask;
};

struct fetch_insn {
    unsigned long immediate;
};

struct probe_arg {
    struct fetch_insn *code;
};

struct trace_probe {
    struct probe_arg args[0];
};

struct trace_uprobe {
    struct trace_probe tp;
};

struct trace_event_call {
    int perf_refcount;
};

struct perf_event___traced {
    struct trace_event_call *tp_event;
};

struct file___event {
    void *private_data;
};

#pragma clang attribute pop
