// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* System calls, and among them POSIX I/O. */
#include "posix_io.h"
#include "syscall_plans.h"

const volatile struct syscall_plan syscall_plans[FIRST_PROBED_FUNCTION] = {0};

/* NULL when it is not recorded after all. */
static __always_inline struct open_call *begin(struct task_struct *task, struct thread_calls *calls,
                                               const struct pt_regs *registers, __u64 function,
                                               const volatile struct syscall_plan *plan)
{
    calls->io[IO_WORD_ROLE] = IO_NONE;
    if (call_settings.io && plan->role != IO_NONE) {
        syscall_arguments(task, registers, calls->outgoing.call.words);
        if (plan->form != FORM_FCNTL || duplicates((__u32)calls->outgoing.call.words[1]))
            io_begin(task, calls, plan);
        else if (!(plan->flags & SYSCALL_SELECTED))
            return NULL;
    }
    return calls_push(calls, function, CALL_OF_SYSTEM);
}

static __always_inline void enter(void *context, struct task_struct *task, struct pt_regs *registers,
                                  long number)
{
    __u64 function = function_of(task, number);
    const volatile struct syscall_plan *plan = plan_of(function);
    bool launching = task->tgid == (int)control.launching_pid;
    struct thread_calls *calls =
        plan && (!launching || (plan->flags & SYSCALL_EXECUTES)) ? calls_claim(task) : NULL;
    if (!calls)
        return;
    if (calls->depth) {
        __u64 time = bpf_ktime_get_ns();
        if (innermost_call(calls)->kind == CALL_OF_SYSTEM)
            calls_drop(calls, time);
        calls_drop_left(task, calls, SP_OF(registers), time);
    }
    struct open_call *call = begin(task, calls, registers, function, plan);
    if (call) {
        call->begin = bpf_ktime_get_ns();
        if ((plan->flags & SYSCALL_SHOWN_AT_ENTRY) && !launching)
            calls_announce(context, task, calls, calls->depth, call->begin);
    }
    calls_unlock(calls);
}

/* Every system call of a recorded thread pays for these programs, also one that is not selected. */
SEC("tp_btf/sys_enter")
int BPF_PROG(syscall_entered, struct pt_regs *registers, long number)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct run_timing timing = {0};
    if (mark_of(task->pid) == MARK_RECORDED)
        timing = run_timing_begin(RING_CALLS);
    enter(ctx, task, registers, number);
    run_timing_end(&timing);
    return 0;
}

/* The thread was inside when we came, or seccomp refused the call. A new thread also leaves one that it never
 * entered. */
static __always_inline void begin_late(struct task_struct *task, const struct pt_regs *registers, long result,
                                       bool is_first)
{
    __u64 function = function_of(task, syscall_number(registers));
    const volatile struct syscall_plan *plan = plan_of(function);
    if (!plan || ((plan->flags & SYSCALL_FORKS) && result == 0) || task->tgid == (int)control.launching_pid ||
        (plan->flags & SYSCALL_EXECUTES))
        return;
    struct thread_calls *calls = calls_claim(task);
    if (!calls)
        return;
    struct open_call *call = begin(task, calls, registers, function, plan);
    if (call) {
        call->begin = is_first ? 0 : bpf_ktime_get_ns();
        call->flags = is_first ? CALL_UNSTARTED : 0;
    }
    calls_unlock(calls);
}

static __always_inline void leave(void *context, struct task_struct *task, struct pt_regs *registers,
                                  long result)
{
    struct thread_calls *known = calls_find(task->pid);
    if (!known || (result < 0 && (!known->depth || (known->depth < call_settings.depth &&
                                                    innermost_call(known)->kind == CALL_IN_USER))))
        begin_late(task, registers, result, !known);
    struct call_outcome outcome = {.result = result};
    struct thread_calls *calls = calls_resume(task, &outcome);
    if (!calls)
        return;
    if (call_settings.depth > 1 && calls->depth > 1 && innermost_call(calls)->kind == CALL_IN_KERNEL) {
        calls_drop_kernel(calls, -1, outcome.end);
        calls->too_deep = 0;
    }
    if (calls->depth && innermost_call(calls)->kind == CALL_OF_SYSTEM) {
        if (call_settings.io)
            io_end(task, calls, &outcome);
        /* Our search for the command along the PATH is not the command's doing. */
        if (task->tgid == (int)control.launching_pid && !calls->announced)
            calls->depth--;
        else
            calls_pop(context, task, calls, &outcome);
    }
    calls_unlock(calls);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(syscall_left, struct pt_regs *registers, long result)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (mark_of(task->pid) != MARK_RECORDED)
        return 0;
    struct run_timing timing = run_timing_begin(RING_CALLS);
    leave(ctx, task, registers, result);
    run_timing_end(&timing);
    return 0;
}
