/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the scheduler's own books say of a task: its CPU time, and when it got its CPU. */
#pragma once

#include "rings.h"
#include "sched_types.h"

/* The scheduler's clock and ours drift apart by at most one part in this many, which is NTP's limit. */
#define DRIFT_ONE_IN 2000
#define LONGEST_TICK_NS 2000000000LL

static __always_inline bool has_run_queues(void)
{
    return bpf_core_field_exists(struct sched_entity___clocks, cfs_rq);
}

static __always_inline struct rq *run_queue_of(struct task_struct *task)
{
    return ((struct task_struct___clocks *)task)->se.cfs_rq->rq;
}

/*
 * For the loader's visits. The kernel books a running task's time at each tick, which under nohz_full is once
 * a second. The clock of the loader's own run queue tells how much has passed since.
 */
static __always_inline __u64 unbooked_cpu_time(struct task_struct *task)
{
    if (!has_run_queues() || !BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        return 0;
    struct rq *queue = run_queue_of(task);
    __s64 unbooked = run_queue_of(bpf_get_current_task_btf())->clock - queue->clock + queue->clock_task -
                     ((struct task_struct___clocks *)task)->se.exec_start;
    return unbooked > 0 && unbooked < LONGEST_TICK_NS ? unbooked : 0;
}

/* At a switch, which has just updated the scheduler's clock. */
static __always_inline void compare_clocks(struct ring_counters *cpu, struct task_struct *task, __u64 now)
{
    cpu->compared_at = now;
    if (has_run_queues())
        cpu->scheduler_clock = run_queue_of(task)->clock;
}

/*
 * For the current task, if it came after the last comparison: how long it has had the CPU, and never more.
 * Otherwise 0, as where the kernel does not tell.
 */
static __always_inline __u64 time_since_arrival(const struct ring_counters *cpu, struct task_struct *task,
                                                __u64 now)
{
    struct task_struct___clocks *books = (void *)task;
    if (!has_run_queues() || !bpf_core_field_exists(books->sched_info.last_arrival) ||
        books->sched_info.last_arrival <= cpu->scheduler_clock)
        return 0;
    __u64 passed = cpu->compared_at ? now - cpu->compared_at : 0;
    __u64 at_least = cpu->scheduler_clock + passed - passed / DRIFT_ONE_IN;
    __u64 last_update = run_queue_of(task)->clock;
    return (at_least > last_update ? at_least : last_update) - books->sched_info.last_arrival;
}
