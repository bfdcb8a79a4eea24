// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* The calls and waits that threads do not report themselves. */
#define READS_OTHER_TASKS 1

#include "calls.h"
#include "syscall_plans.h"

#define TASK_INTERRUPTIBLE 0x0001

struct task_struct___freezer {
    unsigned frozen : 1;
} __attribute__((preserve_access_index));

/* One visit runs at a time, and BPF's stack is small. */
static struct call_record record;

/* One that was stopped or frozen on its way out still has the call's number in its registers. */
static __always_inline bool sleeps_in_call(struct task_struct *task)
{
    struct task_struct___freezer *member = (void *)task;
    if (bpf_core_field_exists(member->frozen) && BPF_CORE_READ_BITFIELD_PROBED(member, frozen))
        return false;
    return task->__state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE);
}

struct visit_walk {
    struct task_struct *task;
    struct thread_calls *calls;
};

static long report_open_call(__u32 level, struct visit_walk *walk)
{
    if (level >= walk->calls->depth)
        return 1;
    bool is_only_counted = call_at(walk->calls, level)->flags & CALL_ONLY_COUNTED;
    if (ended_by_team(call_at(walk->calls, level)) || (is_only_counted && !call_control.is_ending))
        return 0;
    record.call.flags = call_control.is_ending ? 0 : CALL_FOUND;
    describe_call(&record, walk->calls, level);
    if (!call_control.is_ending) {
        send_call(NULL, walk->task, &record, call_at(walk->calls, level));
    } else if (is_only_counted || level >= walk->calls->announced ||
               walk->calls->generation != call_control.generation) {
        record.call.flags |= call_settings.stacks ? CALL_STACK_LOST : 0;
        send_bare(&record);
    }
    return 0;
}

/*
 * Runs in the loader. At a journal's start it says where each waiting thread is, as that may never run again.
 * At the very end, when threads no longer touch their calls, it reports those that are open.
 */
SEC("iter.s/task")
int visit_calls(struct bpf_iter__task *visit)
{
    struct task_struct *task = visit->task;
    if (!task || mark_of(task->pid) != MARK_RECORDED || is_recorder(task) ||
        task->tgid == (int)control.launching_pid)
        return 0;
    record = (struct call_record){.header = {.time = bpf_ktime_get_ns(), .kind = RECORD_CALL_BEGIN},
                                  .call = {.tid = task->pid, .flags = CALL_FOUND}};
    if (!call_control.is_ending && BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        return 0;
    struct thread_calls *calls = call_settings.enabled ? calls_find(task->pid) : NULL;
    if (calls) {
        bpf_loop(CALL_DEPTH_MAX, report_open_call, &(struct visit_walk){task, calls}, 0);
    } else if (!call_control.is_ending && task->mm && !(task->flags & PF_KTHREAD)) {
        record.call.function = function_of(task, syscall_number((void *)bpf_task_pt_regs(task)));
        record.call.flags |= CALL_UNSTARTED;
        const volatile struct syscall_plan *plan = plan_of(record.call.function);
        if (plan && plan->form != FORM_FCNTL && !(plan->flags & (SYSCALL_FORKS | SYSCALL_EXECUTES)) &&
            sleeps_in_call(task))
            send_call(NULL, task, &record, &(struct open_call){.kind = CALL_OF_SYSTEM});
    }
    if (call_settings.off_cpu && !call_control.is_ending) {
        record.header.kind = RECORD_WAIT_STACK;
        record.call.flags = CALL_FOUND;
        record.call.word_count = 0;
        send_with_stack(NULL, task, &record, NULL);
    }
    return 0;
}
