/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Only the kernel types and fields that we read. libbpf finds their real offsets when it loads us. */
#pragma once

#include <linux/types.h>

#define TASK_UNINTERRUPTIBLE 0x0002
#define TASK_DEAD 0x0080
#define TASK_WAKING 0x0200
#define TASK_NOLOAD 0x0400
#define TASK_NEW 0x0800

#define PF_KTHREAD 0x00200000

enum cpuhp_state {
    CPUHP_TEARDOWN_CPU
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pid_namespace;

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct cgroup_root *root;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct mm_struct {
    unsigned long start_stack;
};

struct thread_struct {
    unsigned long fsbase;
};

struct thread_info {
    __u32 cpu;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct linux_binprm {
    const char *filename;
};

typedef struct {
    __u32 val;
} kuid_t, kgid_t;

struct cred {
    kuid_t uid, suid, euid;
    kgid_t gid, sgid;
};

struct task_struct {
    struct thread_info thread_info;
    const struct cred *real_cred;
    unsigned int __state;
    void *stack;
    unsigned int flags;
    int on_cpu; /* a byte in newer kernels: read it as a bitfield */
    struct sched_entity se;
    struct mm_struct *mm;
    int exit_state;
    int exit_code;
    unsigned in_execve : 1;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    char comm[16];
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct css_set *cgroups;
    struct thread_struct thread;
};

struct task_struct___cpu {
    unsigned int cpu;
};

struct bpf_iter__task {
    struct task_struct *task;
};

#pragma clang attribute pop
