// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * MPI calls. Only a thread's outermost one counts: libraries call themselves. Handles are followed before
 * the recording starts too, so that --delay knows every communicator.
 */
#include "mpi_comms.h"
#include "mpi_messages.h"
#include "mpi_processes.h"

SUBPROGRAM int decode_entry(struct probed_mpi_call *call)
{
    union mpi_object *request;
    switch (call->function.action) {
    case ACTION_TRANSFER:
        transfer_begin(call);
        break;
    case ACTION_COLLECTIVE:
        collective_begin(call);
        break;
    case ACTION_START:
        bpf_loop(request_count(call), start_request, &(struct mpi_walk){call, 0, 0}, 0);
        break;
    case ACTION_COMPLETE:
        requests_save(call);
        break;
    case ACTION_CANCEL:
        request = object_find(call, OBJECT_REQUEST, first_request(call));
        if (request)
            request->event.flags |= EVENT_MAY_BE_CANCELLED;
        break;
    case ACTION_FREE_REQUEST:
        request_forget(call, OBJECT_REQUEST, first_request(call));
        break;
    case ACTION_FREE_COMM:
        object_forget(call, OBJECT_COMM, user_handle(call, argument(call, AT_MADE), 0));
        break;
    default:
        break;
    }
    return 0;
}

/* After a call that has succeeded. */
SUBPROGRAM int decode_exit(struct probed_mpi_call *call)
{
    switch (call->function.action) {
    case ACTION_TRANSFER:
        transfer_end(call);
        break;
    case ACTION_COLLECTIVE:
        collective_end(call);
        break;
    case ACTION_COMPLETE:
        requests_complete(call);
        break;
    case ACTION_PROBE:
        probe_end(call);
        break;
    case ACTION_MAKE_COMM:
        comm_made(call);
        break;
    case ACTION_MAKE_GROUP:
        group_made(call);
        break;
    case ACTION_TIMED:
        if (has(call, AT_REQUESTS))
            request_forget(call, OBJECT_REQUEST, first_request(call));
        if (has(call, AT_MADE))
            object_forget(call, OBJECT_COMM, user_handle(call, argument(call, AT_MADE), 0));
        break;
    default:
        break;
    }
    return 0;
}

static __always_inline bool is_still_open(const struct probed_mpi_call *call, struct thread_calls *calls)
{
    return calls && call->is_open_call && calls->depth > call->level &&
           call_at(calls, call->level)->begin == call->outgoing.begin;
}

/* Whether a call from there is made by the one before. If not, that is over. */
static __always_inline bool is_nested(struct probed_mpi_call *call, struct thread_calls *calls,
                                      __u64 stack_pointer, __u64 time)
{
    bool is_open = is_still_open(call, calls);
    if (stack_pointer < call->stack_pointer && (is_open || !call->is_open_call) &&
        link_generations[(__u16)call->outgoing.function] != DETACHED_GENERATION)
        return true;
    if (is_open)
        calls_drop_to(calls, call->level, time);
    return false;
}

SUBPROGRAM int call_prepare(struct probed_mpi_call *call, const struct mpi_function *function,
                            const struct pt_regs *registers)
{
    call->stack_pointer = caller_stack_pointer(registers);
    call->moved = call->has_news = 0;
    call->function = *function;
    __u64 bias = IP_OF(registers) - function->entry;
    struct mpi_library *library = &call->function.library;
    library->world += bias;
    library->self += bias;
    library->finished_request += bias;
    library->comm_pool += bias;
    library->type_pool += bias;
    copy_register_arguments(registers, call->arguments);
    bpf_probe_read_user(call->arguments + REGISTER_ARGUMENTS, (MPI_ARGUMENTS_MAX - REGISTER_ARGUMENTS) * WORD,
                        (void *)call->stack_pointer);
    /* After an exec, the same process may be another rank. */
    __u32 pid = bpf_get_current_pid_tgid() >> 32;
    if (function->action == ACTION_INIT)
        bpf_map_delete_elem(&mpi_processes, &pid);
    process_recognize(call, function->action != ACTION_INIT);
    return 0;
}

/* False for a call that the library makes to itself. */
SUBPROGRAM int call_begin(struct probed_mpi_call *call, const struct pt_regs *registers, __u32 number,
                          struct thread_calls *calls)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 time = bpf_ktime_get_ns();
    if (calls)
        calls_drop_left(task, calls, caller_stack_pointer(registers), time);
    if (is_nested(call, calls, caller_stack_pointer(registers), time))
        return false;
    struct open_call *open = calls ? calls_push(calls, number, CALL_IN_USER) : NULL;
    call->is_open_call = false;
    if (open) {
        open->origin = origin_at_entry(registers);
        open->origin.ip = true_return_address(task, open->origin.sp - WORD, open->origin.ip);
        open->begin = time;
        open->flags = mpi_settings.profile ? CALL_ONLY_COUNTED : 0;
        call->level = calls->depth - 1;
        call->is_open_call = true;
    }
    call->outgoing.header = (struct record_header){.time = time, .kind = RECORD_MPI_EVENT};
    call->outgoing.begin = time;
    call->outgoing.tid = task->pid;
    call->outgoing.function = number;
    return true;
}

/* Its steps are subprograms side by side, because a chain of them shares 512 bytes of stack. */
SUBPROGRAM int mpi_enter(const struct pt_regs *registers, __u32 number)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct mpi_function *function = bpf_map_lookup_elem(&mpi_functions, &number);
    __u32 tid = task->pid;
    if (!function || !is_recorded(task))
        return 0;
    struct probed_mpi_call *call = find_or_add(&mpi_calls, &tid);
    if (!call) {
        count_unpaired(1);
        return 0;
    }
    struct thread_calls *calls = calls_claim_for_probe(task);
    if (call_begin(call, registers, number, calls)) {
        call_prepare(call, function, registers);
        if (call->is_decoded)
            decode_entry(call);
    }
    if (calls)
        calls_unlock(calls);
    return 0;
}

/* Unlocks the thread's calls. */
SUBPROGRAM int end_open_call(void *context, struct probed_mpi_call *call)
{
    struct call_outcome *outcome = &call->outcome;
    struct thread_calls *calls = calls_find(call->outgoing.tid);
    if (!calls)
        return 0;
    calls_drop_to(calls, call->level + 1, outcome->end);
    bool is_idle_poll = (call->function.traits & TRAIT_POLLS) && !call->has_news;
    calls->moved = call->moved;
    if (mpi_settings.profile ||
        (is_idle_poll && call->is_decoded && mpi_settings.folds_polls && calls->announced <= call->level)) {
        calls_pop_unseen(calls, outcome);
    } else {
        outcome->is_kept = call->is_decoded && call->function.action != ACTION_TIMED && !is_idle_poll;
        outcome->flags |= outcome->is_kept ? CALL_PINNED : 0;
        calls_pop(context, bpf_get_current_task_btf(), calls, outcome);
    }
    calls->moved = 0;
    calls_unlock(calls);
    return 0;
}

/* True when an open call is left to end, with the thread's calls locked. */
SUBPROGRAM int call_return(struct probed_mpi_call *call, const struct pt_regs *registers, bool returns)
{
    call->stack_pointer = 0;
    call->outcome = (struct call_outcome){.result = (__s32)returned_value(registers),
                                          .flags = returns ? 0 : CALL_WITHOUT_RESULT};
    struct thread_calls *calls = calls_resume(bpf_get_current_task_btf(), &call->outcome);
    call->is_open_call = is_still_open(call, calls);
    call->outgoing.header.time = calls ? call->outcome.end : bpf_ktime_get_ns();
    if (call->function.action == ACTION_INIT)
        process_recognize(call, true);
    else if (call->is_decoded && returns && call->outcome.result == 0)
        decode_exit(call);
    if (calls && !call->is_open_call)
        calls_unlock(calls);
    return call->is_open_call;
}

static __always_inline void mpi_leave(struct pt_regs *registers, bool returns)
{
    __u32 tid = bpf_get_current_pid_tgid();
    struct probed_mpi_call *call = bpf_map_lookup_elem(&mpi_calls, &tid);
    if (call && call->stack_pointer == caller_stack_pointer(registers) &&
        call_return(call, registers, returns))
        end_open_call(registers, call);
}

SEC("uprobe")
int mpi_site_reached(struct pt_regs *registers)
{
    union site_cookie cookie;
    if (!read_cookie(registers, &cookie) ||
        ((cookie.actions & SITE_ENTERS) && !link_is_current(cookie, cookie.subject)))
        return 0;
    if (cookie.actions & SITE_ENTERS)
        mpi_enter(registers, cookie.subject);
    bool returns = cookie.actions & SITE_RETURNS;
    if (returns || ((cookie.actions & SITE_JUMPS_OUT) && jump_is_taken(registers, cookie.condition)))
        mpi_leave(registers, returns);
    return 0;
}

/* A call that was only to be counted is shown after all, or a rank that is killed in it would lose its time.
 */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(mpi_exited, struct task_struct *task)
{
    __u32 tid = task->pid;
    const struct probed_mpi_call *call = bpf_map_lookup_elem(&mpi_calls, &tid);
    struct thread_calls *calls = call && mpi_settings.profile ? calls_find(tid) : NULL;
    if (call && calls && is_still_open(call, calls)) {
        call_at(calls, call->level)->flags = 0;
        if (calls->announced > call->level)
            calls->announced = call->level;
    }
    if (call)
        bpf_map_delete_elem(&mpi_calls, &tid);
    if (task->pid == task->tgid && bpf_map_lookup_elem(&mpi_processes, &tid))
        bpf_map_delete_elem(&mpi_processes, &tid);
    return 0;
}
