// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* The readings of counters that come with neither a sample nor a switch. */
#include <asm/ptrace.h>

#include "counters.h"

const volatile __u32 counter_count = 0;
const volatile __u32 counters_cover_idle = 0;
const volatile __u8 counter_kinds[COUNTERS_MAX] = {0};
__u32 counters_running = 0;
__u32 counters_saw_launch = 0;
__u32 counters_generation = 0;

static __always_inline int read_for_current_task(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    scope_of(task);
    counters_at_sample(task);
    return 0;
}

SEC("perf_event")
int counters_due(void *context)
{
    return read_for_current_task();
}

/* The loader runs this on each CPU when recording starts and ends. */
SEC("raw_tp")
int counters_asked(void *context)
{
    return read_for_current_task();
}

/* perf stat begins at this very point of the command's exec. */
SEC("tp_btf/task_rename")
int BPF_PROG(counters_launched, struct task_struct *task)
{
    if (task->tgid != (int)control.launching_pid || !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return 0;
    counters_saw_launch = true;
    return read_for_current_task();
}

/* Runs in the task that has got the CPU, also where the kernel has not reported the switch. Since Linux 6.16.
 */
SEC("tp_btf/sched_exit_tp")
int counters_resumed(void *context)
{
    struct cpu_counters *cpu = counters_here();
    if (cpu && !cpu->owner)
        counters_at_sample(bpf_get_current_task_btf());
    return 0;
}
