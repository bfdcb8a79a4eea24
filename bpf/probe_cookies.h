/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * Finding a probe's cookie. A link has one for each of its probes. A tracefs event has none, so each of its
 * probes is defined with the cookie as a constant argument, and with its event set's serial in place of a
 * pid.
 */
#pragma once

#include "probe_calls.h"
#include "probed_frames.h"

extern const volatile bool probes_are_inherited;
extern __u32 last_event_serial;
extern __u32 replaced_serial; /* of the events that those of `replacing_serial` are taking over from, or 0 */
extern __u32 replacing_serial;
extern __u64 unknown_probe_hits;

/* Traps that a replacing event has handled: the replaced serial, by the cookie with a tid in it. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, __u32);
} handled_traps __weak SEC(".maps");

static __always_inline __u64 constant_of_event_probe(void)
{
    struct uprobe_task *probed = uprobe_task_of(bpf_get_current_task_btf());
    struct trace_uprobe *probe = NULL;
    if (!probed || !bpf_core_field_exists(probe->tp.args) ||
        !bpf_core_field_exists(((struct fetch_insn *)0)->immediate))
        return 0;
    /* While an event's program runs, this is the address of a pointer to its probe. */
    bpf_probe_read_kernel(&probe, sizeof(void *), (void *)probed->vaddr);
    struct probe_arg *first = (void *)probe + bpf_core_field_offset(probe->tp.args);
    return BPF_CORE_READ(first, code, immediate);
}

/* The kernel runs the newer of two events first, so the older can step back for exactly the same traps. */
static __always_inline bool is_first_to_handle(union site_cookie cookie)
{
    __u32 serial = cookie.pid;
    __u32 replaced = replaced_serial;
    if (!replaced)
        return true;
    cookie.pid = bpf_get_current_pid_tgid();
    if (serial == replacing_serial)
        bpf_map_update_elem(&handled_traps, &cookie.word, &replaced, BPF_ANY);
    const __u32 *handled = serial == replaced ? bpf_map_lookup_elem(&handled_traps, &cookie.word) : NULL;
    if (!handled || *handled != replaced)
        return true;
    bpf_map_delete_elem(&handled_traps, &cookie.word);
    return false;
}

/* The kernel runs a link that is meant for one process in others too, such as its child after vfork. */
static __always_inline bool read_link_cookie(struct pt_regs *registers, union site_cookie *cookie)
{
    cookie->word = bpf_get_attach_cookie(registers);
    return !cookie->pid || cookie->pid == bpf_get_current_pid_tgid() >> 32;
}

/* False when the program has nothing to do. */
static __always_inline bool read_cookie(struct pt_regs *registers, union site_cookie *cookie)
{
    if (!probes_are_inherited)
        return read_link_cookie(registers, cookie);
    cookie->word = constant_of_event_probe();
    if (cookie->pid && cookie->pid <= last_event_serial)
        return is_first_to_handle(*cookie);
    __sync_fetch_and_add(&unknown_probe_hits, 1);
    return false;
}
