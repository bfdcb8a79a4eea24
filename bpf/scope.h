/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Which tasks are recorded. The loader hears of a task before it gets any record that names it. */
#pragma once

#include "containers.h"
#include "rings.h"

enum {
    CGROUP_DEPTH_MAX = 32,
    TASKS_PER_WAKE = 1024,
};

/* One byte per tid: quicker than task storage, never allocates, and cannot fail inside an interrupt. */
enum mark {
    MARK_NONE,
    MARK_SELECTED, /* a process of the tree whose main thread is not announced, or is gone */
    MARK_RECORDED,
    MARK_BYSTANDER,
    MARK_OWN, /* a sidecar's thread or child */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, TID_LIMIT / PAGE_BYTES);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, PAGE_BYTES);
} marks __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, PAGE_BYTES);
} task_ring __weak SEC(".maps");

static __always_inline __u8 *mark_slot(__u32 tid)
{
    __u32 page = tid / PAGE_BYTES;
    __u8 *bytes = bpf_map_lookup_elem(&marks, &page);
    return bytes ? bytes + tid % PAGE_BYTES : NULL;
}

static __always_inline enum mark mark_of(__u32 tid)
{
    __u8 *slot = mark_slot(tid);
    return slot ? *slot : MARK_NONE;
}

static __always_inline void mark_set(__u32 tid, enum mark mark)
{
    __u8 *slot = mark_slot(tid);
    if (slot)
        *slot = mark;
}

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
    return (void *)pid + bpf_core_field_offset(pid->numbers) + (__u64)level * bpf_core_type_size(struct upid);
}

/* 0 when our PID namespace does not show it. */
static __always_inline __u32 visible_id(struct pid *pid)
{
    struct upid *upid = upid_at(pid, control.pid_level);
    if (BPF_CORE_READ(pid, level) < control.pid_level ||
        (__u64)BPF_CORE_READ(upid, ns) != control.pid_namespace)
        return 0;
    return BPF_CORE_READ(upid, nr);
}

static __always_inline enum task_state waiting_state(__u32 kernel_state)
{
    if (kernel_state & TASK_DEAD)
        return STATE_EXITED;
    if (kernel_state == 0 || (kernel_state & TASK_WAKING))
        return STATE_RUNNABLE;
    /* Idle kernel threads wait uninterruptibly too, but for work. */
    if ((kernel_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE)
        return STATE_BLOCKED;
    return STATE_SLEEPING;
}

/* Not a daemon that acts for the user, and no set-user-ID or set-group-ID program. */
static __always_inline bool is_wholly_of(struct task_struct *task, __u32 uid)
{
    const struct cred *cred = task->real_cred;
    return cred->uid.val == uid && cred->euid.val == uid && cred->suid.val == uid &&
           cred->sgid.val == cred->gid.val;
}

static __always_inline bool in_cgroup(struct task_struct *task)
{
    if (settings.only_uid && !is_wholly_of(task, settings.only_uid))
        return false;
    struct cgroup *cgroup = task->cgroups->dfl_cgrp;
    for (int depth = 0; cgroup && depth < CGROUP_DEPTH_MAX; depth++) {
        if (cgroup->kn->id == control.cgroup_id)
            return true;
        cgroup = cgroup_parent(cgroup);
    }
    return false;
}

/* RHEL 9's kernels keep it in the task, as Linux did before 5.16, beside a thread_info.cpu that stays 0. */
static __always_inline __u32 cpu_of(struct task_struct *task)
{
    struct task_struct___cpu *older = (void *)task;
    return bpf_core_field_exists(older->cpu) ? older->cpu : task->thread_info.cpu;
}

static __always_inline struct task_record *task_record_begin(struct task_struct *task, enum record_kind kind,
                                                             __u32 value, const __u64 size)
{
    struct task_record *record = bpf_ringbuf_reserve(&task_ring, size, 0);
    if (!record) {
        __sync_fetch_and_add(&control.lost_tasks, 1);
        return NULL;
    }
    record->header = (struct record_header){
        .time = bpf_ktime_get_ns(),
        .lost = control.lost_tasks,
        .kind = kind,
        .detail = task->flags & PF_KTHREAD ? TASK_IS_KERNEL : 0,
    };
    record->tid = task->pid;
    record->pid = task->tgid;
    record->value = value;
    record->cpu = cpu_of(task);
    record->cpu_time = task->se.sum_exec_runtime;
    record->address = (__u64)task;
    __builtin_memcpy(record->comm, task->comm, COMM_BYTES);
    return record;
}

static __always_inline void task_record_send(struct task_record *record, bool urgent)
{
    if (++control.unsignalled_tasks >= TASKS_PER_WAKE || urgent) {
        control.unsignalled_tasks = 0;
        bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
    } else {
        bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    }
}

static __always_inline void task_report(struct task_struct *task, enum record_kind kind, __u32 value)
{
    struct task_record *record = task_record_begin(task, kind, value, sizeof *record);
    if (record)
        task_record_send(record, false);
}

static __always_inline void report_container(struct task_struct *task)
{
    const char *name = settings.scope == SCOPE_TREE ? NULL : container_cgroup_name(task);
    struct task_record *record =
        name ? task_record_begin(task, RECORD_TASK_CGROUP, 0, sizeof *record + CGROUP_NAME_BYTES) : NULL;
    if (!record)
        return;
    bpf_probe_read_kernel_str(record->path, CGROUP_NAME_BYTES, name);
    task_record_send(record, false);
}

/* The mark is set only once the record is in the ring, so a failure is tried again at the task's next event.
 */
static __noinline enum mark announce(struct task_struct *task, enum mark mark, enum record_kind kind,
                                     __u32 creator)
{
    struct task_record *record = task_record_begin(task, kind, creator, sizeof *record);
    if (!record)
        return MARK_NONE;
    struct pid *process = task->group_leader->thread_pid;
    struct upid *innermost = upid_at(BPF_CORE_READ(task, group_leader, thread_pid), process->level);
    __u32 parent = task->real_parent->tgid;
    record->visible_tid = visible_id(BPF_CORE_READ(task, thread_pid));
    record->visible_pid = visible_id(BPF_CORE_READ(task, group_leader, thread_pid));
    record->own_pid = BPF_CORE_READ(innermost, nr);
    record->parent_pid = mark_of(parent) == MARK_NONE ? 0 : parent;
    if (mark == MARK_BYSTANDER)
        record->header.detail |= TASK_IS_BYSTANDER;
    /* What it has mapped can be read only while it lives. */
    task_record_send(record, kind == RECORD_TASK_FOUND ? mark == MARK_RECORDED
                                                       : settings.urgent_forks && task->pid == task->tgid);
    mark_set(task->pid, mark);
    if (mark == MARK_RECORDED && (kind == RECORD_TASK_FOUND || task->pid == task->tgid))
        report_container(task);
    return mark;
}

static __always_inline bool is_hidden_self(struct task_struct *task)
{
    return settings.hide_self && (task->tgid == (int)control.own_pid || mark_of(task->tgid) == MARK_OWN);
}

static __always_inline enum mark deserved_mark(struct task_struct *task)
{
    if (settings.scope == SCOPE_TREE)
        return mark_of(task->tgid) == MARK_NONE ? MARK_NONE : MARK_RECORDED;
    if (!control.pid_namespace || is_hidden_self(task))
        return MARK_NONE;
    if ((settings.scope == SCOPE_SYSTEM || in_cgroup(task)) && visible_id(BPF_CORE_READ(task, thread_pid)))
        return MARK_RECORDED;
    return settings.cpu_timelines && (task->flags & PF_KTHREAD) ? MARK_BYSTANDER : MARK_NONE;
}

/* MARK_RECORDED, MARK_BYSTANDER or MARK_NONE. Tells the loader when a task has entered or left the scope. */
static __always_inline enum mark scope_of(struct task_struct *task)
{
    __u32 tid = task->pid;
    if (tid == TID_IDLE)
        return MARK_NONE;
    enum mark mark = mark_of(tid);
    if (mark == MARK_RECORDED && settings.scope == SCOPE_CGROUP && !in_cgroup(task)) {
        mark_set(tid, MARK_NONE);
        task_report(task, RECORD_TASK_LEFT, 0);
        return MARK_NONE;
    }
    if (mark == MARK_RECORDED || mark == MARK_BYSTANDER)
        return mark;
    mark = deserved_mark(task);
    /* An iterator can meet a new task before task_born does, while its id still has the last owner's mark. */
    if (mark == MARK_NONE || task->exit_state || (task->__state & TASK_NEW))
        return MARK_NONE;
    return announce(task, mark, RECORD_TASK_FOUND, 0);
}

static __always_inline bool is_recorded(struct task_struct *task)
{
    return scope_of(task) == MARK_RECORDED;
}

/* The main thread's mark outlives it, as its process may. Whoever gets the id next overwrites it. */
static __always_inline void scope_forget(struct task_struct *task)
{
    mark_set(task->pid, settings.scope == SCOPE_TREE && task->pid == task->tgid ? MARK_SELECTED : MARK_NONE);
}
