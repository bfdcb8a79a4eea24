/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Where each thread's calls are kept: in a pool that never allocates, a few array look-ups away. */
#pragma once

#include "call_records.h"
#include "sandbox_names.h"
#include "scope.h"

/* Otherwise clang drops a result that no caller reads, and the verifier finds a stack address in its place.
 */
#define SUBPROGRAM static __noinline __attribute__((used))

extern const volatile struct call_settings call_settings;
extern struct call_control call_control;

/* As a ring fills, in sixteenths, stacks go first and then calls. The rest is for handles and messages. */
enum {
    FULL_FOR_STACKS = 12,
    FULL_FOR_CALLS = 15,
};

/* In call_tallies.bpf.c. The verifier checks a global function once, and not for each of its callers. */
int tallies_send(__u32 tid, __u64 time);
int tallies_reclaim(__u32 tid);
int tallies_release(__u32 tid, __u64 time);
int tallies_abandon(__u32 tid);

enum {
    SLOTS_PER_PAGE = PAGE_BYTES / sizeof(__u16)
};

/* All three are sized by the loader. By tid, its place in the pool plus one. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, PAGE_BYTES);
} call_slots __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct thread_calls));
} call_pool __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_STACK);
    __uint(max_entries, 1);
    __uint(value_size, sizeof(__u32));
} free_call_slots __weak SEC(".maps");

static __always_inline __u16 *slot_of(__u32 tid)
{
    __u32 page = tid / SLOTS_PER_PAGE;
    __u16 *slots = bpf_map_lookup_elem(&call_slots, &page);
    return slots ? slots + tid % SLOTS_PER_PAGE : NULL;
}

/* NULL until the thread has made a call. */
static __always_inline struct thread_calls *calls_find(__u32 tid)
{
    __u16 *slot = slot_of(tid);
    __u32 index = slot ? *slot - 1U : -1U;
    return bpf_map_lookup_elem(&call_pool, &index);
}

/* Linux 6.1 checks a global function even when nothing can reach it, and then the pool has no size. */
static __always_inline struct thread_calls *calls_find_if_enabled(__u32 tid)
{
    return call_settings.enabled ? calls_find(tid) : NULL;
}

static __always_inline void count_unpaired(__u64 calls)
{
    __sync_fetch_and_add(&call_control.unpaired, calls);
}

static __noinline int calls_allocate(__u32 tid)
{
    __u16 *slot = slot_of(tid);
    __u32 index = 0;
    if (bpf_map_pop_elem(&free_call_slots, &index) != 0)
        index = call_control.slots_used < call_settings.threads
                    ? __sync_fetch_and_add(&call_control.slots_used, 1)
                    : -1U;
    struct thread_calls *calls = bpf_map_lookup_elem(&call_pool, &index);
    if (!slot || !calls)
        return -1;
    calls->busy = calls->depth = calls->announced = calls->handover = calls->too_deep = 0;
    calls->outgoing.call.tid = calls->tallies.tid = tid;
    barrier();
    *slot = index + 1;
    return 0;
}

/* Its tallies must be clear. */
static __always_inline void calls_free(__u32 tid)
{
    __u16 *slot = slot_of(tid);
    if (!slot || !*slot)
        return;
    __u32 index = *slot - 1;
    *slot = 0;
    bpf_map_push_elem(&free_call_slots, &index, 0);
}

static __always_inline struct tally *tally_at(struct thread_calls *calls, __u64 index)
{
    barrier_var(index);
    return (struct tally *)(calls + 1) + (index & (call_settings.tallies - 1));
}

static __always_inline struct tally_bin *tally_bin_at(struct thread_calls *calls, __u64 index)
{
    barrier_var(index);
    return (struct tally_bin *)((struct tally *)(calls + 1) + call_settings.tallies) +
           (index & (call_settings.tallies * BINS_PER_TALLY - 1));
}

static __always_inline struct open_call *call_at(struct thread_calls *calls, __u64 level)
{
    barrier_var(level);
    return (struct open_call *)((char *)(calls + 1) + TALLIES_BYTES(call_settings.tallies)) +
           (level & (call_settings.depth - 1));
}

static __always_inline struct open_call *innermost_call(struct thread_calls *calls)
{
    return call_at(calls, calls->depth - 1);
}

/* False while another program of ours, which this one interrupted, is at them. */
static __always_inline bool calls_lock(struct thread_calls *calls)
{
    if (calls->busy)
        return false;
    calls->busy = true;
    barrier();
    if (calls->handover)
        tallies_reclaim(calls->tallies.tid);
    return true;
}

static __always_inline void calls_unlock(struct thread_calls *calls)
{
    barrier();
    calls->busy = false;
}

static __always_inline bool is_own_sandbox(struct task_struct *task)
{
    if (settings.scope == SCOPE_TREE || task->real_parent->tgid != (int)control.own_pid)
        return false;
    char sandbox = 0;
    char spawner = 0;
#pragma unroll
    for (unsigned i = 0; i < sizeof SANDBOX_COMM; i++) {
        sandbox |= task->comm[i] ^ SANDBOX_COMM[i];
        spawner |= task->comm[i] ^ SPAWNER_COMM[i];
    }
    return !sandbox || !spawner;
}

/* The recorder's own calls would feed on themselves. */
static __always_inline bool is_recorder(struct task_struct *task)
{
    return task->tgid == (int)control.own_pid || is_own_sandbox(task);
}

static __always_inline bool calls_are_wanted(struct task_struct *task)
{
    return control.recording && is_recorded(task) && !is_recorder(task);
}

/* For a call that the current task is about to make: its calls, locked. Otherwise NULL. */
static __always_inline struct thread_calls *calls_claim(struct task_struct *task)
{
    if (!calls_are_wanted(task))
        return NULL;
    struct thread_calls *calls = calls_find(task->pid);
    if (!calls && calls_allocate(task->pid) == 0)
        calls = calls_find(task->pid);
    if (calls && calls_lock(calls))
        return calls;
    count_unpaired(1);
    return NULL;
}
