// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* The lives of tasks: finding those in scope, fork, exec and rename. Exits are seen at the last switch. */
#include "dumpable.h"
#include "probe_records.h"
#include "sched_clock.h"
#include "scope.h"

enum {
    ANCESTORS_MAX = 64
};

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct settings settings = {0};
struct control control = {0};

/* The roots of the tree, by the pids that the user sees. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u8);
} targets SEC(".maps");

static bool descends_from_target(struct task_struct *task)
{
    for (int depth = 0; depth < ANCESTORS_MAX; depth++) {
        __u32 pid = visible_id(BPF_CORE_READ(task, group_leader, thread_pid));
        if (pid == 0)
            return false;
        if (bpf_map_lookup_elem(&targets, &pid))
            return true;
        if (BPF_CORE_READ(task, tgid) == (int)control.own_pid)
            return false;
        task = BPF_CORE_READ(task, real_parent);
    }
    return false;
}

static void learn_own_namespace(void)
{
    struct task_struct *self = bpf_get_current_task_btf();
    __u32 level = self->thread_pid->level;
    struct upid *innermost = upid_at(BPF_CORE_READ(self, thread_pid), level);
    control.own_pid = self->tgid;
    control.pid_level = level;
    control.pid_namespace = (__u64)BPF_CORE_READ(innermost, ns);
}

/* A CPU's timeline needs to know who is on it, even if that task is out of scope and never leaves. */
static __always_inline void report_state(struct task_struct *task, enum mark mark)
{
    bool running = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
    if (mark != MARK_RECORDED && !(running && settings.cpu_timelines))
        return;
    struct task_record *record = task_record_begin(
        task, RECORD_TASK_STATE, running ? STATE_RUNNING : waiting_state(task->__state), sizeof *record);
    if (!record)
        return;
    if (mark == MARK_NONE)
        record->tid = TID_OTHER;
    record->cpu_time += unbooked_cpu_time(task);
    task_record_send(record, false);
}

static __always_inline void report_cpu_time(struct task_struct *task)
{
    struct task_record *record = task_record_begin(task, RECORD_TASK_CPU_TIME, 0, sizeof *record);
    if (!record)
        return;
    record->cpu_time += unbooked_cpu_time(task);
    task_record_send(record, false);
}

/* Runs in the loader, once for every task of its PID namespace. */
SEC("iter/task")
int visit_task(struct bpf_iter__task *visit)
{
    struct task_struct *task = visit->task;
    if (!task)
        return 0;
    if (!control.pid_namespace)
        learn_own_namespace();
    if (settings.cgroup_name[0] && !control.cgroup_id)
        look_for_wanted_container(task);
    if (control.visit_purpose == VISIT_SELECT && settings.scope == SCOPE_TREE &&
        mark_of(task->tgid) == MARK_NONE && descends_from_target(task))
        mark_set(task->tgid, MARK_SELECTED);
    if (control.visit_purpose == VISIT_SELECT && control.launched_pid &&
        visible_id(BPF_CORE_READ(task, thread_pid)) == control.launched_pid)
        control.launching_pid = task->tgid;
    enum mark mark = scope_of(task);
    if (control.visit_purpose == VISIT_STATES)
        report_state(task, mark);
    if (control.visit_purpose == VISIT_CPU_TIMES && mark == MARK_RECORDED)
        report_cpu_time(task);
    return 0;
}

/* Unlike sched_process_fork, this also sees the workers of io_uring. */
SEC("tp_btf/task_newtask")
int BPF_PROG(task_born, struct task_struct *child)
{
    struct task_struct *creator = bpf_get_current_task_btf();
    bool inherits = is_recorded(creator);
    if (settings.scope == SCOPE_TREE)
        mark_set(child->pid, mark_of(creator->tgid) == MARK_NONE ? MARK_NONE : MARK_SELECTED);
    else
        mark_set(child->pid, is_hidden_self(creator) ? MARK_OWN : MARK_NONE);
    if (deserved_mark(child) == MARK_RECORDED)
        announce(child, MARK_RECORDED, RECORD_TASK_BORN, inherits ? creator->pid : 0);
    else if (inherits && settings.urgent_forks && settings.scope == SCOPE_CGROUP)
        task_report(child, RECORD_TASK_LEFT, 0); /* born into another cgroup, with its creator's probes */
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(task_executed, struct task_struct *task, int old_tid, struct linux_binprm *program)
{
    if (task->tgid == (int)control.launching_pid)
        control.launching_pid = 0;
    /* A second thread that calls exec takes over the main thread's id. */
    if (old_tid != task->pid)
        mark_set(old_tid, MARK_NONE);
    if (!is_recorded(task))
        return 0;
    struct task_record *record =
        task_record_begin(task, RECORD_TASK_EXEC, old_tid, sizeof *record + EXEC_PATH_BYTES);
    if (!record)
        return 0;
    bpf_probe_read_kernel_str(record->path, EXEC_PATH_BYTES, program->filename);
    if (!is_dumpable(task))
        record->header.detail |= EXEC_DROPS_EVENTS;
    /* The program may be deleted as soon as it has run. */
    task_record_send(record, !control.ignores_mappings);
    return 0;
}

SEC("tp_btf/task_rename")
int BPF_PROG(task_renamed, struct task_struct *task, const char *name)
{
    if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) || scope_of(task) == MARK_NONE)
        return 0;
    struct task_record *record = task_record_begin(task, RECORD_TASK_RENAMED, 0, sizeof *record);
    if (!record)
        return 0;
    bpf_probe_read_kernel_str(record->comm, COMM_BYTES, name);
    task_record_send(record, false);
    return 0;
}

/* Without this, a process that joins the cgroup and then calls exec would be noticed after mapping its
 * program. */
SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(task_moved, struct cgroup *destination, const char *path, struct task_struct *task)
{
    if (is_recorded(task))
        report_container(task);
    return 0;
}

SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(cgroup_made, struct cgroup *cgroup)
{
    /* On a hybrid host, each v1 hierarchy gets a cgroup of that name too. */
    if (cgroup->root->hierarchy_id == 0)
        adopt_if_wanted_container(cgroup);
    return 0;
}

/* A CPU loses its perf events when it goes offline, even for a moment. */
SEC("tp_btf/cpuhp_exit")
int BPF_PROG(cpu_plugged, unsigned int cpu, int state, int step, int failure)
{
    struct ring_counters *counters = counters_of(ring_index(cpu, 0));
    if (!counters)
        return 0;
    counters->hotplug_steps++;
    /* Its last switch goes unreported, because tracepoints are off by then. */
    if (!settings.cpu_timelines || failure ||
        step != (int)bpf_core_enum_value(enum cpuhp_state, CPUHP_TEARDOWN_CPU))
        return 0;
    struct task_record *record =
        task_record_begin(bpf_get_current_task_btf(), RECORD_CPU_OFFLINE, 0, sizeof *record);
    if (record) {
        record->tid = counters->occupant;
        record->cpu = cpu;
        task_record_send(record, false);
    }
    return 0;
}
