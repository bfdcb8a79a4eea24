// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* Samples, taken at a perf event or a tracepoint. */
#include <linux/bpf_perf_event.h>

#include "calls.h"
#include "counters.h"

/* The kernel's call chain of a precise event begins with PERF_CONTEXT_KERNEL, which is no frame. */
const volatile bool event_is_precise;

/* `ip` is 0 where the kernel stack must supply the leaf. */
static __always_inline void take_sample(void *context, struct task_struct *task, __u64 ip, __u64 period,
                                        bool is_perf_event)
{
    calls_interrupt(context, task, false, call_settings.enabled ? bpf_ktime_get_ns() : 0);
    counters_at_sample(task);
    struct sample_scratch *scratch = scratch_at(0);
    if (!scratch)
        return;
    bool in_kernel = (__s64)ip <= 0;
    scratch->record = (struct sample_record){
        .header = {.time = bpf_ktime_get_ns(),
                   .kind = RECORD_SAMPLE,
                   .detail = in_kernel ? SAMPLE_IN_KERNEL : 0},
        .tid = task->pid,
        .pid = task->tgid,
        .period = period,
        .ip = ip,
    };
    __u64 size = sizeof scratch->record;
    /* The leaf is left out of the chain, as it differs from sample to sample while its callers do not. */
    if (in_kernel && (settings.call_graph != CALL_GRAPH_NONE || !ip)) {
        __u64 caller = is_perf_event ? overlooked_caller(context) : 0;
        __u64 skipped = (ip && !caller) + (is_perf_event && event_is_precise);
        size += add_kernel_frames(context, task, scratch, skipped, caller);
    }
    if (!in_kernel || settings.call_graph != CALL_GRAPH_NONE)
        size += add_user_half(scratch, task, size, NULL);
    scratch_send(RING_SAMPLES, scratch, size);
}

/* An idle CPU is of interest for the interrupts that it handles. */
static __always_inline bool is_sampled(struct task_struct *task)
{
    if (!control.recording)
        return false;
    if (task->pid == TID_IDLE)
        return settings.scope == SCOPE_SYSTEM && settings.cpu_timelines;
    return task->tgid != (int)control.launching_pid && is_recorded(task);
}

SEC("perf_event")
int sample_event(struct bpf_perf_event_data *event)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (is_sampled(task))
        take_sample(event, task, IP_OF(&event->regs), event->sample_period, true);
    return 0;
}

__u32 tracepoint_halvings;

/* A tracepoint takes no perf_event program, and calls this one at every hit. Returning 1 lets other users see
 * it. */
SEC("tracepoint")
int sample_tracepoint(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct ring_counters *counters = counters_of(ring_index(bpf_get_smp_processor_id(), RING_SAMPLES));
    __u64 period = settings.tracepoint_period << tracepoint_halvings;
    if (counters && is_sampled(task) && ++counters->occurrences >= period) {
        counters->occurrences = 0;
        take_sample(context, task, 0, period, false);
    }
    return 1;
}
