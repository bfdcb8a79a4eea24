// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* Breakpoints that are no uprobes. One in a copy of probed code is ours, which only the loader can tell. */
#include "fpu_types.h"
#include "machine.h"
#include "probe_records.h"
#include "scope.h"

enum {
    SIGNAL_TRAP = 5,
    STRAY_TRAPS_MAX = 64,
};

__u64 stray_trap_count = 0;

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, STRAY_TRAPS_MAX);
    __uint(value_size, sizeof(struct stray_trap));
} stray_traps SEC(".maps");

/* A signal that someone merely sent has no positive code. */
SEC("tp_btf/signal_generate")
int BPF_PROG(trap_signalled, int signal, struct kernel_siginfo *information, struct task_struct *task)
{
    if (signal != SIGNAL_TRAP || task->pid != (int)bpf_get_current_pid_tgid() ||
        BPF_CORE_READ(information, si_code) <= 0)
        return 0;
    struct task_struct *current = bpf_get_current_task_btf();
    if (!is_recorded(current))
        return 0;
    struct stray_trap trap = {.visible_pid = visible_id(BPF_CORE_READ(current, group_leader, thread_pid))};
    const struct pt_regs *registers = (void *)bpf_task_pt_regs(current);
    bpf_probe_read_kernel(&trap.address, sizeof trap.address, &IP_OF(registers));
    trap.address -= BREAKPOINT_ADVANCE;
    bpf_probe_read_user(trap.code.before, EXCERPT_BYTES, (void *)trap.address - EXCERPT_BYTES);
    if (bpf_probe_read_user(trap.code.from, EXCERPT_BYTES, (void *)trap.address) != 0)
        bpf_probe_read_user(trap.code.from, sizeof(code_unit), (void *)trap.address);
    /* A full queue gives up its oldest, as a fatal trap is a process's last. */
    if (trap.code.from[0] == BREAKPOINT && bpf_map_push_elem(&stray_traps, &trap, BPF_EXIST) == 0)
        __sync_fetch_and_add(&stray_trap_count, 1);
    return 0;
}
