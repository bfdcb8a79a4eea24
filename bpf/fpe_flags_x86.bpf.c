// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * Masked floating-point exceptions. Their flags can be read once the registers have been saved, which is just
 * after sched_switch. By then the thread is off the CPU, or has ended, so what is found is dated back.
 * Its memory is out of reach too, so there is no stack.
 */
#include "fpe_kinds.h"
#include "fpu_types.h"
#include "probe_calls.h"

struct thread_flags {
    __u8 reported;
    __u8 bequeathed; /* to the task that it is creating */
};

enum {
    THREADS_PER_PAGE = PAGE_BYTES / sizeof(struct thread_flags),
    SSE_MASKS_SHIFT = 7,
};

/* By tid; sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, PAGE_BYTES);
} fpe_flags SEC(".maps");

struct departure {
    __u64 time;
    __u64 ran_ns;
    __u32 tid; /* 0 unless it is recorded */
    __u32 level;
    __u32 raised;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct departure));
} fpe_departures SEC(".maps");

static __always_inline struct thread_flags *flags_of(__u32 tid)
{
    __u32 page = tid / THREADS_PER_PAGE;
    struct thread_flags *threads = bpf_map_lookup_elem(&fpe_flags, &page);
    return threads ? threads + tid % THREADS_PER_PAGE : NULL;
}

static __always_inline struct departure *last_departure(void)
{
    return bpf_map_lookup_elem(&fpe_departures, &(__u32){0});
}

/* SSE and x87 keep theirs in the same bits. One that is not masked has trapped. */
static __always_inline __u8 saved_flags(struct fpu *fpu)
{
    struct fpstate *state = BPF_CORE_READ(fpu, fpstate);
    __u32 sse = BPF_CORE_READ(state, regs.fxsave.mxcsr);
    __u32 x87 = BPF_CORE_READ(state, regs.fxsave.swd) & BPF_CORE_READ(state, regs.fxsave.cwd);
    return ((sse & sse >> SSE_MASKS_SHIFT) | x87) & ((1 << FPE_FLAGS) - 1);
}

/* Since Linux 6.16 it follows the task. */
static __always_inline struct fpu *fpu_of(struct task_struct *task)
{
    struct task_struct___fpu *holder = (void *)task;
    if (bpf_core_field_exists(holder->thread.fpu))
        return __builtin_preserve_access_index(&holder->thread.fpu);
    return (void *)task + bpf_core_type_size(struct task_struct);
}

static long report_flag(__u32 kind, struct departure *departure)
{
    struct call_record record = {
        .header = {.time = departure->time, .kind = RECORD_CALL_END},
        .call = {.begin = departure->time,
                 .tid = departure->tid,
                 .function = FIRST_MASKED_FPE + kind,
                 .level = departure->level,
                 .flags = CALL_INSTANT,
                 .word_count = 1,
                 .words = {departure->ran_ns}},
    };
    if ((departure->raised >> kind) & 1)
        ring_send(RING_CALLS, &record.header, offsetof(struct call_record, call.words[1]));
    return 0;
}

static __always_inline void report_new_flags(const struct departure *departure, struct fpu *fpu)
{
    struct departure found = *departure;
    struct thread_flags *flags = found.tid ? flags_of(found.tid) : NULL;
    if (!flags)
        return;
    __u8 now = saved_flags(fpu);
    found.raised = now & ~flags->reported;
    flags->reported = now;
    if (found.raised)
        bpf_loop(FPE_FLAGS, report_flag, &found, 0);
}

/* Must run before task_switched, as it does while this file's name sorts first. */
SEC("tp_btf/sched_switch")
int BPF_PROG(fpe_switched, bool preempted, struct task_struct *previous)
{
    struct departure *departure = last_departure();
    if (!departure)
        return 0;
    bool is_wanted = control.recording && mark_of(previous->pid) == MARK_RECORDED &&
                     previous->tgid != (int)control.launching_pid;
    struct thread_calls *calls = is_wanted ? calls_find(previous->pid) : NULL;
    if (calls && calls->depth)
        calls_interrupt(ctx, previous, false, bpf_ktime_get_ns());
    __u64 now = bpf_ktime_get_ns();
    departure->ran_ns = departure->time ? now - departure->time : 0;
    departure->time = now;
    departure->tid = is_wanted ? previous->pid : 0;
    departure->level = calls ? calls->announced : 0;
    /* Where the kernel has used the registers itself, it saved them then and will not again. */
    report_new_flags(departure, fpu_of(previous));
    return 0;
}

SEC("tp_btf/x86_fpu_regs_deactivated")
int BPF_PROG(fpe_saved, struct fpu *fpu)
{
    struct departure *departure = last_departure();
    if (departure && departure->tid == (__u32)bpf_get_current_pid_tgid()) {
        report_new_flags(departure, fpu);
        departure->tid = 0;
    }
    return 0;
}

/* A new task starts with its creator's flags, which it did not raise. */
SEC("tp_btf/x86_fpu_copy_dst")
int BPF_PROG(fpe_copied, struct fpu *fpu)
{
    struct thread_flags *creator = flags_of((__u32)bpf_get_current_pid_tgid());
    if (creator)
        creator->bequeathed = saved_flags(fpu);
    return 0;
}

SEC("tp_btf/task_newtask")
int BPF_PROG(fpe_inherited, struct task_struct *task)
{
    struct thread_flags *creator = flags_of((__u32)bpf_get_current_pid_tgid());
    struct thread_flags *child = flags_of(task->pid);
    if (creator && child)
        child->reported = creator->bequeathed;
    return 0;
}

/* A new program starts with none. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(fpe_executed, struct task_struct *task)
{
    struct thread_flags *flags = flags_of(task->pid);
    if (flags)
        flags->reported = 0;
    return 0;
}
