// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * User functions and markers. A call is known by its caller's stack pointer: functions that jump to each
 * other share one, and all of them end with the same return.
 */
#include "user_calls.h"

__u8 link_generations[FUNCTION_NUMBERS] = {0};

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct marker_site);
} marker_sites SEC(".maps");

SUBPROGRAM int enter(const struct pt_regs *registers, __u32 function, bool may_continue)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_calls *calls = calls_claim_for_probe(task);
    if (!calls)
        return 0;
    struct call_origin origin = origin_at_entry(registers);
    origin.ip = true_return_address(task, origin.sp - WORD, origin.ip);
    __u64 time = bpf_ktime_get_ns();
    calls_drop_left(task, calls, origin.sp, time);
    if (is_open_at(calls, origin.sp)) {
        const struct open_call *open = innermost_call(calls);
        bool is_same = open->function == function;
        /* A jump leaves the return address alone. Otherwise, the call before this one never returned. */
        if (open->origin.ip != origin.ip || (is_same && !may_continue)) {
            calls_drop_left(task, calls, origin.sp + 1, time);
        } else if (is_same) {
            calls_unlock(calls);
            return 0;
        }
    }
    struct open_call *call = calls_push(calls, function, CALL_IN_USER);
    if (call) {
        call->origin = origin;
        call->begin = time;
    }
    calls_unlock(calls);
    return 0;
}

struct leaving {
    void *context;
    struct thread_calls *calls;
    __u64 stack_pointer;
    struct call_outcome outcome;
};

static long leave_next(__u32 index, struct leaving *leaving)
{
    if (!is_open_at(leaving->calls, leaving->stack_pointer))
        return 1;
    calls_pop(leaving->context, bpf_get_current_task_btf(), leaving->calls, &leaving->outcome);
    return 0;
}

static __always_inline void leave(void *context, __u64 stack_pointer, __s64 result, __u32 flags)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct leaving leaving = {context, NULL, stack_pointer, {.result = result, .flags = flags}};
    leaving.calls = calls_resume(task, &leaving.outcome);
    if (!leaving.calls)
        return;
    calls_drop_left(task, leaving.calls, stack_pointer, leaving.outcome.end);
    bpf_loop(CALL_DEPTH_MAX, leave_next, &leaving, 0);
    calls_unlock(leaving.calls);
}

SEC("uprobe")
int site_reached(struct pt_regs *registers)
{
    union site_cookie cookie;
    if (!read_cookie(registers, &cookie) ||
        ((cookie.actions & SITE_ENTERS) && !link_is_current(cookie, cookie.subject)))
        return 0;
    if (cookie.actions & SITE_ENTERS)
        enter(registers, cookie.subject, cookie.actions & SITE_MAY_CONTINUE);
    bool returns = cookie.actions & SITE_RETURNS;
    if (returns || ((cookie.actions & SITE_JUMPS_OUT) && jump_is_taken(registers, cookie.condition)))
        leave(registers, caller_stack_pointer(registers), returned_value(registers),
              returns ? 0 : CALL_WITHOUT_RESULT);
    return 0;
}

SEC("uprobe")
int function_returned(struct pt_regs *registers)
{
    if (read_cookie(registers, &(union site_cookie){0}))
        leave(registers, stack_pointer_after_return(registers), returned_value(registers), 0);
    return 0;
}

/* For a link beside inherited events: the call may have begun under events that have since been replaced. */
SEC("uprobe")
int earlier_call_returned(struct pt_regs *registers)
{
    leave(registers, stack_pointer_after_return(registers), returned_value(registers), 0);
    return 0;
}

/* For the loader's own code, to measure what a trap costs. */
SEC("uprobe")
int trap_measured(struct pt_regs *registers)
{
    return 0;
}

struct marker_reading {
    const struct pt_regs *registers;
    const struct marker_site *site;
    __u64 *values;
};

static __always_inline __u64 register_at(const struct pt_regs *registers, __u8 word)
{
    __u64 value = 0;
    if (word < REGISTER_WORDS)
        bpf_probe_read_kernel(&value, sizeof value, (const __u64 *)registers + word);
    return value;
}

static long read_argument(__u64 index, struct marker_reading *reading)
{
    if (index >= MARKER_ARGUMENTS_MAX)
        return 1;
    const struct marker_operand *operand = &reading->site->operands[index];
    __u64 bytes = operand->bytes;
    barrier_var(bytes);
    reading->values[index] = 0;
    if (bytes < 1 || bytes > WORD)
        return 0;
    __u64 value = (register_at(reading->registers, operand->base) >> operand->shift) +
                  (register_at(reading->registers, operand->index) << operand->scale) + operand->constant;
    if (operand->in_memory)
        bpf_probe_read_user(&value, bytes, (void *)value);
    __u64 spare_bits = 8 * (WORD - bytes);
    value <<= spare_bits;
    reading->values[index] = operand->is_signed ? (__u64)((__s64)value >> spare_bits) : value >> spare_bits;
    return 0;
}

SEC("uprobe")
int marker_reached(struct pt_regs *registers)
{
    union site_cookie cookie;
    if (!read_cookie(registers, &cookie))
        return 0;
    __u32 index = cookie.subject;
    const struct marker_site *site = bpf_map_lookup_elem(&marker_sites, &index);
    if (!site || !link_is_current(cookie, site->function))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_calls *calls = calls_claim_for_probe(task);
    if (!calls)
        return 0;
    bpf_loop(site->count, read_argument,
             &(struct marker_reading){registers, site, calls->outgoing.call.words}, 0);
    calls_mark(registers, task, calls, site->function, site->count);
    calls_unlock(calls);
    return 0;
}
