// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* Context switches and wake-ups. */
#include "calls.h"
#include "counters.h"
#include "sched_clock.h"

static __always_inline void send(enum record_kind kind, __u16 detail, __u32 from, __u32 to, __u64 time)
{
    struct sched_record record = {
        .header = {.time = time, .kind = kind, .detail = detail},
        .from = from,
        .to = to,
    };
    ring_send(RING_SCHED, &record.header, sizeof record);
}

static __always_inline __u32 disclosed_tid(struct task_struct *task)
{
    if (scope_of(task) != MARK_NONE)
        return task->pid;
    return settings.cpu_timelines && task->pid == TID_IDLE ? TID_IDLE : TID_OTHER;
}

/* How long the wait will be is not known yet, and by then the task's memory is out of reach. */
static __always_inline void send_wait_stack(void *context, struct task_struct *task, __u64 time)
{
    if (task->tgid == (int)control.launching_pid || !calls_are_wanted(task))
        return;
    struct call_record record = {.header = {.time = time, .kind = RECORD_WAIT_STACK}, .call.tid = task->pid};
    send_with_stack(context, task, &record, NULL);
}

static __always_inline struct ring_counters *this_cpu(void)
{
    return counters_of(ring_index(bpf_get_smp_processor_id(), RING_SCHED));
}

/*
 * Some kernels skip this program at some switches. The scheduler knows when the current task came, and the
 * record of that must precede any other in this ring to be replayed in its place.
 */
static __always_inline void report_missed_switch(struct ring_counters *cpu, struct task_struct *task,
                                                 __u64 now)
{
    if (cpu->occupant == (__u32)task->pid || mark_of(task->pid) != MARK_RECORDED)
        return;
    __u64 elapsed = time_since_arrival(cpu, task, now);
    if (!elapsed)
        return;
    cpu->occupant = task->pid;
    struct missed_switch_record record = {
        .header = {.time = now, .kind = RECORD_MISSED_SWITCH}, .switched_at = now - elapsed, .to = task->pid};
    if (settings.scheduling && control.recording)
        ring_send(RING_SCHED, &record.header, sizeof record);
}

/* What belongs to the task's last moment on the CPU, which is just before `now`. */
static __always_inline void take_leave(void *context, struct task_struct *previous, struct task_struct *next,
                                       bool exits, __u64 now)
{
    calls_interrupt(context, previous, exits, now);
    if (call_settings.off_cpu && !exits)
        send_wait_stack(context, previous, now - 1);
    counters_at_switch(previous, next, now);
}

/*
 * The switch is stamped before any stack is copied. The kernel has closed the task's account by now, and what
 * this program takes would show as running time that the task was never charged.
 */
SEC("tp_btf/sched_switch")
int BPF_PROG(task_switched, bool preempted, struct task_struct *previous, struct task_struct *next)
{
    enum task_state state = preempted ? STATE_RUNNABLE : waiting_state(previous->__state);
    bool exits = state == STATE_EXITED;
    __u32 from = disclosed_tid(previous);
    __u32 to = disclosed_tid(next);
    struct ring_counters *cpu = from == TID_OTHER && to == TID_OTHER ? NULL : this_cpu();
    bool is_reported = cpu && settings.scheduling && control.recording;
    __u64 now = cpu ? bpf_ktime_get_ns() : 0;
    if (cpu) {
        report_missed_switch(cpu, previous, now);
        if (from != TID_OTHER && from != TID_IDLE)
            cpu->last_tid = from;
        compare_clocks(cpu, previous, now);
        cpu->visited |= to != TID_OTHER && to != TID_IDLE;
        cpu->occupant = to;
        cpu->occurrences += state == STATE_SLEEPING && from != TID_OTHER;
    }
    if (is_reported && !exits)
        send(RECORD_SWITCH, from == TID_OTHER ? STATE_RUNNABLE : state, from, to, now);
    take_leave(ctx, previous, next, exits, now);
    /* A task ends here and not at sched_process_exit, after which it may still spend milliseconds. */
    if (exits && from != TID_OTHER) {
        scope_forget(previous);
        task_report(previous, RECORD_TASK_EXITED, previous->exit_code);
    }
    if (is_reported && exits)
        send(RECORD_SWITCH, from == TID_OTHER ? STATE_RUNNABLE : state, from, to, bpf_ktime_get_ns());
    return 0;
}

/* sched_wakeup may run on the woken task's CPU, where the waker is no longer known. */
SEC("tp_btf/sched_waking")
int BPF_PROG(task_woken, struct task_struct *task)
{
    if (!control.recording || !is_recorded(task))
        return 0;
    struct task_struct *waker = bpf_get_current_task_btf();
    bool recorded = mark_of(waker->pid) == MARK_RECORDED;
    enum waker_kind kind = WAKER_THREAD;
    if ((recorded || call_settings.off_cpu) && (waker->pid == TID_IDLE || !acts_on_its_own(waker, ctx)))
        kind = WAKER_INTERRUPT;
    else if (call_settings.off_cpu && (waker->flags & PF_KTHREAD))
        kind = WAKER_KERNEL_THREAD;
    __u64 now = bpf_ktime_get_ns();
    struct ring_counters *cpu = recorded ? this_cpu() : NULL;
    if (cpu)
        report_missed_switch(cpu, waker, now);
    send(RECORD_WAKE, kind, recorded && kind != WAKER_INTERRUPT ? waker->pid : TID_OTHER, task->pid, now);
    return 0;
}
