// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* The kernel's own accounting of each thread in scope, at a fraction of what /proc costs. */
#include "scope.h"
#include "usage_records.h"
#include "usage_types.h"

static __always_inline long resident_pages(struct mm_struct___usage *mm)
{
    struct mm_struct___atomic_usage *atomic = (void *)mm;
    if (bpf_core_field_exists(atomic->rss_stat.count))
        return BPF_CORE_READ(atomic, rss_stat.count[RSS_FILE].counter) +
               BPF_CORE_READ(atomic, rss_stat.count[RSS_ANONYMOUS].counter) +
               BPF_CORE_READ(atomic, rss_stat.count[RSS_SHARED].counter);
    if (bpf_core_field_exists(mm->rss_stat[RSS_FILE].count))
        return mm->rss_stat[RSS_FILE].count + mm->rss_stat[RSS_ANONYMOUS].count +
               mm->rss_stat[RSS_SHARED].count;
    return 0;
}

static __always_inline void take_memory(__u64 *values, struct task_struct___usage *task)
{
    struct mm_struct___usage *mm = task->mm;
    if (mm) {
        long counted = resident_pages(mm);
        __u64 resident = counted > 0 ? counted : 0;
        __u64 earlier = mm->hiwater_rss;
        values[USAGE_RESIDENT] = resident * PAGE_BYTES;
        values[USAGE_VIRTUAL] = mm->total_vm * PAGE_BYTES;
        values[USAGE_PEAK_RESIDENT] = (earlier > resident ? earlier : resident) * PAGE_BYTES;
    }
}

static __always_inline void take_usage(struct usage_record *record, struct task_struct *plain)
{
    struct task_struct___usage *task = (void *)plain;
    __u64 *values = record->values;
    record->header.detail = task->signal->live.counter == 0;
    record->address = (__u64)plain;
    record->start_time = task->start_time;
    record->cpu_time = plain->se.sum_exec_runtime;
    record->process_start_time = ((struct task_struct___usage *)plain->group_leader)->start_time;
    record->pid = plain->tgid;
    record->maxrss_pages = task->signal->maxrss;
    values[USAGE_USER_TIME] = task->utime;
    values[USAGE_SYSTEM_TIME] = task->stime;
    values[USAGE_GUEST_TIME] = task->gtime;
    values[USAGE_MINOR_FAULTS] = task->min_flt;
    values[USAGE_MAJOR_FAULTS] = task->maj_flt;
    values[USAGE_SWITCHES] = task->nvcsw;
    values[USAGE_FORCED_SWITCHES] = task->nivcsw;
    if (bpf_core_field_exists(task->sched_info.run_delay))
        values[USAGE_WAIT_TIME] = task->sched_info.run_delay;
    /* Following a null pointer is allowed, but costs a fault. */
    if (bpf_core_field_exists(task->delays) && task->delays)
        values[USAGE_IO_DELAY] = task->delays->blkio_delay;
    if (bpf_core_field_exists(task->ioac.rchar)) {
        values[USAGE_READ_CHARACTERS] = task->ioac.rchar;
        values[USAGE_WRITE_CHARACTERS] = task->ioac.wchar;
    }
    if (bpf_core_field_exists(task->ioac.read_bytes)) {
        values[USAGE_READ_BYTES] = task->ioac.read_bytes;
        values[USAGE_WRITE_BYTES] = task->ioac.write_bytes;
        values[USAGE_CANCELLED_BYTES] = task->ioac.cancelled_write_bytes;
    }
    /* A kernel thread may borrow a process's memory. */
    if (!(plain->flags & PF_KTHREAD))
        take_memory(values, task);
}

SEC("iter/task")
int poll_usage(struct bpf_iter__task___usage *visit)
{
    struct task_struct *task = visit->task;
    if (!task || !is_recorded(task))
        return 0;
    struct usage_record record = {.header.kind = USAGE_POLLED};
    take_usage(&record, task);
    bpf_seq_write(visit->meta->seq, &record, sizeof record);
    return 0;
}

static __always_inline int send_usage(struct task_struct *task, enum usage_kind kind)
{
    if (!control.recording || !is_recorded(task))
        return 0;
    struct usage_record record = {.header = {.time = bpf_ktime_get_ns(), .kind = kind}};
    take_usage(&record, task);
    ring_send(RING_PROCESSES, &record.header, sizeof record);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(usage_at_exec, struct task_struct *task)
{
    return send_usage(task, USAGE_EXECUTED);
}

/* Not at its last switch, which may come after the recording has seen its command end. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(usage_at_exit, struct task_struct *task)
{
    return send_usage(task, USAGE_EXITING);
}
