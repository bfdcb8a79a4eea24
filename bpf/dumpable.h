/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Whether a process is dumpable. An exec that leaves it otherwise takes its perf events away. */
#pragma once

#include "scope.h"

enum task_dumpable {
    TASK_DUMPABLE_OWNER = 1,
};

enum {
    MM_DUMPABLE_BITS = 3
};

/* Kernels keep it in one of three places. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct task_exec_state___dumpable {
    enum task_dumpable dumpable;
};

struct task_struct___dumpable {
    struct task_exec_state___dumpable *exec_state;
};

struct mm_struct___flag_word {
    unsigned long flags;
};

struct mm_struct___flag_bitmap {
    struct {
        unsigned long __mm_flags[1];
    } flags;
};
#pragma clang attribute pop

static __always_inline bool is_dumpable(struct task_struct *task)
{
    struct task_struct___dumpable *newest = (void *)task;
    if (bpf_core_field_exists(newest->exec_state) &&
        bpf_core_field_exists(((struct task_exec_state___dumpable *)0)->dumpable))
        return BPF_CORE_READ(newest, exec_state, dumpable) == TASK_DUMPABLE_OWNER;
    void *mm = BPF_CORE_READ(task, mm);
    struct mm_struct___flag_word *word = mm;
    struct mm_struct___flag_bitmap *bitmap = mm;
    unsigned long flags = TASK_DUMPABLE_OWNER;
    if (bpf_core_field_exists(word->flags))
        flags = BPF_CORE_READ(word, flags);
    else if (bpf_core_field_exists(bitmap->flags.__mm_flags))
        flags = BPF_CORE_READ(bitmap, flags.__mm_flags[0]);
    return (flags & MM_DUMPABLE_BITS) == TASK_DUMPABLE_OWNER;
}
