// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * OpenMP, from probes in its runtime alone. A master makes three calls in a row, all from the region's
 * caller: fork, parallel and implicit barrier. A worker makes the last two.
 */
#include "user_calls.h"

#include "openmp_regions.h"
#include "openmp_teams.h"

/* By region, the number of CONSTRUCT_PARALLEL in its runtime's plan. */
__u16 openmp_planned_as[OPENMP_REGIONS_MAX] = {0};
__u32 openmp_has_old_forks = 0;

static __always_inline __u32 innermost_construct(struct thread_calls *calls)
{
    return calls->depth ? construct_of(innermost_call(calls)->function) : CONSTRUCTS;
}

static __always_inline __u64 argument(const struct pt_regs *registers, int index)
{
    __u64 arguments[REGISTER_ARGUMENTS];
    copy_register_arguments(registers, arguments);
    return arguments[index];
}

static __always_inline struct call_origin true_origin(const struct pt_regs *registers)
{
    struct call_origin origin = origin_at_entry(registers);
    origin.ip = true_return_address(bpf_get_current_task_btf(), origin.sp - WORD, origin.ip);
    return origin;
}

struct region_search {
    struct thread_calls *calls;
    __u32 function;
};

static long look_for_region(__u32 index, struct region_search *search)
{
    if (index >= search->calls->depth)
        return 1;
    search->function = call_at(search->calls, search->calls->depth - 1 - index)->function;
    return is_in_region(search->function);
}

/* Outside any region, it is the plan's own. */
static __always_inline __u32 function_here(struct thread_calls *calls, union site_cookie cookie)
{
    struct region_search search = {calls, 0};
    bpf_loop(CALL_DEPTH_MAX, look_for_region, &search, 0);
    return is_in_region(search.function) ? function_for(region_of(search.function), cookie.condition)
                                         : cookie.subject;
}

/* A fork, or a construct within a region. */
SUBPROGRAM int enter_construct(const struct pt_regs *registers, struct thread_calls *calls, __u64 word)
{
    union site_cookie cookie = {.word = word};
    struct call_origin origin = true_origin(registers);
    __u32 function = 0;
    if (cookie.condition < CONSTRUCTS) {
        function = function_here(calls, cookie);
        /* Fortran's entry jumps to C's. */
        if (is_open_at(calls, origin.sp) && innermost_call(calls)->function == function)
            return 0;
    } else {
        __u64 outlined = argument(registers, 0);
        barrier_var(outlined);
        __u64 region = region_to_fork(cookie.condition == OPENMP_GNU_FORK ? outlined : argument(registers, 2),
                                      origin.ip);
        barrier_var(region);
        openmp_planned_as[region % OPENMP_REGIONS_MAX] = cookie.subject;
        function = function_for(region, CONSTRUCT_FORK);
    }
    struct open_call *call = calls_push(calls, function, CALL_IN_USER);
    if (!call)
        return 0;
    call->origin = origin;
    call->begin = bpf_ktime_get_ns();
    if (cookie.condition == CONSTRUCT_TASK) {
        calls->depth--;
        tally_add(calls, call, &(struct call_outcome){.end = call->begin});
    }
    return 0;
}

/* A master's fork has just ended, and has left its origin in the place that this call takes. */
SUBPROGRAM int begin_share(const struct pt_regs *registers, struct thread_calls *calls, __u32 site,
                           __u32 ended)
{
    bool is_master = construct_of(ended) == CONSTRUCT_FORK;
    __u64 target[2] = {0, argument(registers, 0)}; /* the function, and the team's token */
    struct call_origin origin = true_origin(registers);
    if (site == OPENMP_INVOKES) {
        target[0] = target[1];
        target[1] = argument(registers, 4);
        /* For a program from GCC, it invokes a wrapper of the runtime's, with function and data. */
        if (!is_master && !forked_region(target[0]))
            bpf_probe_read_user(target, sizeof target, (void *)target[1]);
    } else {
        origin.ip = IP_OF(registers) + 1;
        origin.sp = SP_OF(registers);
        if (site >= OPENMP_WORKER_CALLS)
            bpf_probe_read_kernel(target, WORD, (const __u64 *)registers + (site - OPENMP_WORKER_CALLS));
    }
    const __u32 *forked = forked_region(target[0]);
    if (!is_master && !forked)
        return 0;
    struct openmp_share *share = share_claim(share_id(calls->depth));
    if (!share) {
        count_unpaired(1);
        return 0;
    }
    *share = (struct openmp_share){.token = target[1], .stack_pointer = origin.sp, .is_master = is_master};
    __u32 region = forked && !is_master ? *forked : region_of(ended);
    struct open_call *call = calls_push(calls, function_for(region, CONSTRUCT_PARALLEL), CALL_IN_USER);
    if (!call)
        return 0;
    if (!is_master)
        call->origin = origin;
    call->begin = bpf_ktime_get_ns();
    return 0;
}

/* Likewise after a share. */
SUBPROGRAM int begin_implicit_barrier(struct thread_calls *calls, __u32 ended, bool master_is_probed)
{
    __u32 id = share_id(calls->depth);
    __u32 function = function_for(region_of(ended), CONSTRUCT_IMPLICIT_BARRIER);
    struct openmp_share *share = share_find(id);
    if (!share || !(share->is_master || master_is_probed))
        return 0;
    bool is_master = share->is_master;
    if (!is_master && !team_arrive(share, id, function)) {
        count_unpaired(1);
        return 0;
    }
    struct open_call *call = calls_push(calls, function, is_master ? CALL_IN_USER : CALL_OF_TEAM);
    if (!call)
        return 0;
    if (!is_master)
        call->ended = 0;
    call->begin = bpf_ktime_get_ns();
    return 0;
}

static __always_inline bool begins_share(__u32 site)
{
    return site == OPENMP_MASTER_CALLS || site == OPENMP_INVOKES || site >= OPENMP_WORKER_CALLS;
}

static __always_inline bool ends_share(__u32 site)
{
    return site == OPENMP_CALL_RETURNED || site == OPENMP_INVOCATION_RETURNS;
}

/* Exits are shared with the runtime's other uses of the same code, so the stack pointer must tell. */
static __always_inline bool ends_at_exit(struct thread_calls *calls, __u64 stack_pointer)
{
    return is_open_at(calls, stack_pointer) && innermost_construct(calls) != CONSTRUCT_PARALLEL;
}

/* Drops the calls that were left, and tells whether the innermost one ends here. */
SUBPROGRAM int settle_calls(const struct pt_regs *registers, struct thread_calls *calls, __u32 site,
                            __u64 time)
{
    __u64 stack_pointer = caller_stack_pointer(registers);
    barrier_var(stack_pointer);
    if (site == OPENMP_MASTER_CALLS || site == OPENMP_CALL_RETURNED || site >= OPENMP_WORKER_CALLS)
        stack_pointer = SP_OF(registers);
    calls_drop_left(bpf_get_current_task_btf(), calls, stack_pointer, time);
    if (!site)
        return ends_at_exit(calls, stack_pointer);
    if (ends_share(site)) {
        const struct openmp_share *share = share_find(share_id(calls->depth - 1));
        return innermost_construct(calls) == CONSTRUCT_PARALLEL && share &&
               share->stack_pointer == stack_pointer;
    }
    if (!begins_share(site))
        return false;
    /* Its last master's return was not seen. */
    if (calls->depth && innermost_call(calls)->kind == CALL_OF_TEAM)
        calls_drop(calls, time);
    return innermost_construct(calls) == CONSTRUCT_FORK;
}

/* Returns its function. */
SUBPROGRAM __u32 end_innermost(void *context, struct thread_calls *calls, __u64 time)
{
    __u32 function = innermost_call(calls)->function;
    calls_pop(context, bpf_get_current_task_btf(), calls,
              &(struct call_outcome){.end = time, .flags = CALL_WITHOUT_RESULT});
    return function;
}

SEC("uprobe")
int openmp_site_reached(struct pt_regs *registers)
{
    union site_cookie cookie;
    if (!read_cookie(registers, &cookie))
        return 0;
    __u32 site = cookie.actions & SITE_ENTERS ? cookie.condition : 0; /* 0 for an exit */
    if (site ? !ends_share(site) && !link_is_current(cookie, cookie.subject)
             : (cookie.actions & SITE_JUMPS_OUT) && !jump_is_taken(registers, cookie.condition))
        return 0;
    __u64 time = bpf_ktime_get_ns();
    struct thread_calls *calls = calls_claim_for_probe(bpf_get_current_task_btf());
    if (!calls)
        return 0;
    __u32 ended = 0;
    if (settle_calls(registers, calls, site, time)) {
        if (innermost_construct(calls) == CONSTRUCT_IMPLICIT_BARRIER)
            team_release(calls, time);
        ended = end_innermost(registers, calls, time);
    }
    if (begins_share(site))
        begin_share(registers, calls, site, ended);
    else if (ends_share(site) && ended)
        begin_implicit_barrier(calls, ended, link_is_current(cookie, cookie.subject));
    else if (site == OPENMP_OLD_FORK)
        openmp_has_old_forks = true;
    else if (site && !ends_share(site))
        enter_construct(registers, calls, cookie.word);
    calls_unlock(calls);
    return 0;
}
