/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * What a probe's program does at a function's entry and exit. Time stamps are taken so that a sample which
 * finds the thread's calls locked never lies inside one of them.
 */
#pragma once

#include "calls.h"
#include "probe_sites.h"

extern __u8 link_generations[FUNCTION_NUMBERS];

static __always_inline bool link_is_current(union site_cookie cookie, __u16 function)
{
    return link_generations[function] == cookie.generation;
}

static __always_inline struct thread_calls *calls_claim_for_probe(struct task_struct *task)
{
    return task->tgid == (int)control.launching_pid ? NULL : calls_claim(task);
}

static __always_inline void calls_enter_kernel(__u32 function, __u64 return_address)
{
    struct thread_calls *calls = calls_claim_for_probe(bpf_get_current_task_btf());
    if (!calls)
        return;
    struct open_call *call = calls_push(calls, function, CALL_IN_KERNEL);
    if (call) {
        call->origin.ip = return_address;
        call->begin = bpf_ktime_get_ns();
    } else {
        calls->too_deep++;
    }
    calls_unlock(calls);
}

/* Error numbers, and other small negative results, lie above all of the kernel's memory. */
static __always_inline bool is_kernel_address(__s64 value)
{
    return value < -(1LL << 23) && value >= -(1LL << 60);
}

static __always_inline void calls_leave_kernel(void *context, __u32 function, __s64 result)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct call_outcome outcome = {.result = result};
    /* A pointer would tell whoever reads the trace where the kernel lies. */
    if (is_kernel_address(result))
        outcome = (struct call_outcome){.flags = CALL_WITHOUT_RESULT};
    struct thread_calls *calls = calls_resume(task, &outcome);
    if (!calls)
        return;
    if (calls->too_deep) {
        calls->too_deep--;
    } else {
        calls_drop_kernel(calls, function, outcome.end);
        if (calls->depth && innermost_call(calls)->function == function)
            calls_pop(context, task, calls, &outcome);
    }
    calls_unlock(calls);
}

/*
 * A call without a duration, at the user registers. --min-duration does not apply. The calls are claimed, and
 * the arguments stand in their outgoing record.
 */
static __always_inline void calls_mark(void *context, struct task_struct *task, struct thread_calls *calls,
                                       __u32 function, __u64 argument_count)
{
    struct call_outcome outcome = {.end = bpf_ktime_get_ns(), .flags = CALL_INSTANT, .is_kept = true};
    calls_drop_left(task, calls, user_stack_pointer(task), outcome.end);
    struct open_call *call = calls_push(calls, function, CALL_AT_REGISTERS);
    if (!call)
        return;
    calls->depth--;
    call->begin = outcome.end;
    bool kept = is_worth_keeping(call, &outcome);
    if (kept) {
        calls_announce(context, task, calls, calls->depth, outcome.end);
        struct call_record *record = end_record(calls, &outcome);
        record->call.word_count = argument_count;
        kept = send_call(context, task, record, call);
    }
    if (!kept)
        tally_add(calls, call, &outcome);
}
