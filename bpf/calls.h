/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * Pairing each call's entry with its exit, for system calls and probes alike. A call is announced, and so
 * kept, at the first sample, switch or kept call inside it. Any other is kept as one record at its exit, or
 * tallied.
 */
#pragma once

#include "call_filters.h"
#include "call_sending.h"

struct call_walk {
    void *context;
    struct task_struct *task;
    struct thread_calls *calls;
    __u64 time;
    __u64 bound; /* a depth or a stack pointer */
};

static long announce_next(__u32 index, struct call_walk *walk)
{
    struct thread_calls *calls = walk->calls;
    if (calls->announced >= walk->bound)
        return 1;
    if (call_at(calls, calls->announced)->flags & CALL_ONLY_COUNTED) {
        calls->announced++;
        return 0;
    }
    /* A call that the loader has not heard of can still be tallied. */
    if (ring_fullness(RING_CALLS) >= FULL_FOR_CALLS)
        return 1;
    struct call_record *record = &calls->outgoing;
    record->header = (struct record_header){.time = walk->time, .kind = RECORD_CALL_BEGIN};
    record->call.flags = exception_flag(call_at(calls, calls->announced)->function);
    record->call.result = 0;
    describe_call(record, calls, calls->announced);
    if (!send_call(walk->context, walk->task, record, call_at(calls, calls->announced)))
        return 1;
    calls->announced++;
    return 0;
}

/* The outermost `depth` calls. Each journal must hear of them anew. */
static __always_inline void calls_announce(void *context, struct task_struct *task,
                                           struct thread_calls *calls, __u64 depth, __u64 time)
{
    if (calls->generation != call_control.generation) {
        calls->generation = call_control.generation;
        calls->announced = 0;
    }
    struct call_walk walk = {context, task, calls, time, depth};
    if (calls->announced < depth)
        bpf_loop(CALL_DEPTH_MAX, announce_next, &walk, 0);
}

/* In calls.bpf.c: CALL_RECURSIVE or 0, for that thread's innermost call. */
int recursion_flag(__u32 tid);

/* NULL, and the call is counted, when there is no room. The caller sets its beginning. */
static __always_inline struct open_call *calls_push(struct thread_calls *calls, __u32 function,
                                                    enum call_kind kind)
{
    if (calls->depth >= call_settings.depth) {
        struct open_call untimed = {.function = function, .kind = CALL_IN_USER};
        tally_add(calls, &untimed,
                  &(struct call_outcome){.end = bpf_ktime_get_ns(), .flags = CALL_UNFINISHED});
        return NULL;
    }
    struct open_call *call = call_at(calls, calls->depth++);
    call->function = function;
    call->kind = kind;
    call->flags = kind != CALL_OF_SYSTEM && calls->depth > 1 ? recursion_flag(calls->tallies.tid) : 0;
    return call;
}

static __always_inline bool is_worth_keeping(struct open_call *call, const struct call_outcome *outcome)
{
    if (!outcome->is_kept) {
        if (outcome->end - call->begin < call_control.min_duration_ns)
            return false;
        enum verdict verdict = call_settings.filters ? filters_judge(call, outcome) : VERDICT_KEEP;
        if (verdict == VERDICT_DROP)
            return false;
        call->flags |= verdict == VERDICT_EXCEPTION ? CALL_EXCEPTION : 0;
    }
    if (ring_fullness(RING_CALLS) < FULL_FOR_CALLS)
        return true;
    ring_count_loss(RING_CALLS);
    return false;
}

static __always_inline struct call_record *end_record(struct thread_calls *calls,
                                                      const struct call_outcome *outcome)
{
    struct call_record *record = &calls->outgoing;
    record->header = (struct record_header){.time = outcome->end, .kind = RECORD_CALL_END};
    record->call.flags = outcome->flags;
    record->call.result = outcome->result;
    describe_call(record, calls, calls->depth);
    return record;
}

/* Ends the innermost call, which there must be. */
static __always_inline void calls_pop(void *context, struct task_struct *task, struct thread_calls *calls,
                                      const struct call_outcome *outcome)
{
    /* First, or this call would join tallies from before a long sleep. */
    tallies_send_if_due(calls, outcome->end);
    struct open_call *call = call_at(calls, --calls->depth);
    if (calls->announced > calls->depth) {
        calls->announced = calls->depth;
        send_or_queue(end_record(calls, outcome));
    } else if (is_worth_keeping(call, outcome)) {
        calls_announce(context, task, calls, calls->depth, outcome->end);
        if (!send_call(context, task, end_record(calls, outcome), call))
            tally_add(calls, call, outcome);
    } else {
        tally_add(calls, call, outcome);
    }
}

/* Likewise, for one that has not been shown and is not to be. */
static __always_inline void calls_pop_unseen(struct thread_calls *calls, const struct call_outcome *outcome)
{
    tallies_send_if_due(calls, outcome->end);
    tally_add(calls, call_at(calls, --calls->depth), outcome);
    if (calls->announced > calls->depth)
        calls->announced = calls->depth;
}

static __always_inline __u64 ended_by_team(const struct open_call *call)
{
    return call->kind == CALL_OF_TEAM ? call->ended : 0;
}

/*
 * For a call whose return was missed. When it ended is not known, so it is shown only if it was already. The
 * result of one that its team has ended is how late this is.
 */
SUBPROGRAM int calls_drop(struct thread_calls *calls, __u64 time)
{
    struct call_outcome outcome = {.end = time, .flags = CALL_UNFINISHED};
    struct open_call *call = call_at(calls, --calls->depth);
    __u64 ended = ended_by_team(call);
    if (ended) {
        outcome.flags = 0;
        outcome.result = time > ended ? (__s64)(time - ended) : 0;
    }
    if (calls->announced > calls->depth) {
        calls->announced = calls->depth;
        if (ended != TEAM_END_SENT)
            send_or_queue(end_record(calls, &outcome));
    } else if (ended) {
        outcome.end = ended;
        if (ended != TEAM_END_SENT)
            tally_add(calls, call, &outcome);
    } else {
        call->begin = 0;
        tally_add(calls, call, &outcome);
    }
    return 0;
}

static __always_inline bool on_signal_stack(const struct task_struct *task, __u64 address)
{
    return address - task->sas_ss_sp - 1 < task->sas_ss_size;
}

/* The stack pointer is above where the call was made: longjmp or an exception has left it. */
static long drop_if_left(__u32 index, struct call_walk *walk)
{
    const struct open_call *call = innermost_call(walk->calls);
    if (walk->calls->depth && ended_by_team(call))
        return calls_drop(walk->calls, walk->time) != 0;
    if (walk->calls->depth == 0 || call->kind != CALL_IN_USER)
        return 1;
    bool was_in_handler = on_signal_stack(walk->task, call->origin.sp);
    if (was_in_handler == on_signal_stack(walk->task, walk->bound) ? call->origin.sp >= walk->bound
                                                                   : !was_in_handler)
        return 1;
    calls_drop(walk->calls, walk->time);
    return 0;
}

static __always_inline void calls_drop_left(struct task_struct *task, struct thread_calls *calls,
                                            __u64 stack_pointer, __u64 time)
{
    struct call_walk walk = {NULL, task, calls, time, stack_pointer};
    if (call_settings.depth > 1 && calls->depth)
        bpf_loop(CALL_DEPTH_MAX, drop_if_left, &walk, 0);
}

static long drop_if_deeper(__u32 index, struct call_walk *walk)
{
    if (walk->calls->depth <= walk->bound)
        return 1;
    calls_drop(walk->calls, walk->time);
    return 0;
}

static __always_inline void calls_drop_to(struct thread_calls *calls, __u64 depth, __u64 time)
{
    struct call_walk walk = {NULL, NULL, calls, time, depth};
    if (calls->depth > depth)
        bpf_loop(CALL_DEPTH_MAX, drop_if_deeper, &walk, 0);
}

static long drop_if_in_kernel(__u32 index, struct call_walk *walk)
{
    const struct open_call *call = innermost_call(walk->calls);
    if (walk->calls->depth == 0 || call->kind != CALL_IN_KERNEL || call->function == walk->bound)
        return 1;
    calls_drop(walk->calls, walk->time);
    return 0;
}

/* Kernel functions whose return probe was missed, down to the one given. */
static __always_inline void calls_drop_kernel(struct thread_calls *calls, __u64 function, __u64 time)
{
    struct call_walk walk = {NULL, NULL, calls, time, function};
    if (call_settings.depth > 1 && calls->depth)
        bpf_loop(CALL_DEPTH_MAX, drop_if_in_kernel, &walk, 0);
}

static __always_inline __u64 user_stack_pointer(struct task_struct *task)
{
    return SP_OF((struct pt_regs *)bpf_task_pt_regs(task));
}

/* The current task is sampled or switched out at `now`. What this sends is stamped before that. */
static __always_inline void calls_interrupt(void *context, struct task_struct *task, bool exits, __u64 now)
{
    if (!call_settings.enabled || !control.recording)
        return;
    struct thread_calls *calls = calls_find(task->pid);
    if (!calls || !calls_lock(calls))
        return;
    if (mark_of(task->pid) != MARK_RECORDED) {
        tallies_abandon(task->pid);
        return;
    }
    __u64 time = now - 1;
    calls_drop_left(task, calls, user_stack_pointer(task), time);
    calls_announce(context, task, calls, calls->depth, time);
    if (exits) {
        calls_drop_to(calls, calls->announced, time);
        tallies_release(task->pid, time);
        return;
    }
    tallies_send_if_due(calls, time);
    calls_unlock(calls);
}

/* For the return of a call: the current task's calls, locked. Otherwise NULL. */
static __always_inline struct thread_calls *calls_resume(struct task_struct *task,
                                                         struct call_outcome *outcome)
{
    struct thread_calls *calls = calls_find(task->pid);
    if (!calls || !calls->depth || !control.recording || mark_of(task->pid) != MARK_RECORDED)
        return NULL;
    outcome->end = bpf_ktime_get_ns();
    return calls_lock(calls) ? calls : NULL;
}
