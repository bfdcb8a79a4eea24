/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * The barrier at a region's end. A worker does not come out of it until the next region, so the master's
 * return ends it for all: each worker links itself into a list as it arrives, and the master walks that.
 */
#pragma once

#include "calls.h"

enum {
    TEAM_SIZE_MAX = 4096,
    LEVEL_BITS = 8,
};

/* One thread's part in a region. */
struct openmp_share {
    __u64 token;         /* an address that the runtime gives to all of one team */
    __u64 stack_pointer; /* before the outlined function is called */
    __u32 next;          /* the share that arrived before; 0 for none */
    __u32 is_master;
};

struct openmp_team {
    __u64 token;
    __u32 pid;
    __u32 function;
};

/* Both are sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct openmp_share);
} openmp_shares SEC(".maps");

/* The share that arrived last. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, struct openmp_team);
    __type(value, __u32);
} openmp_teams SEC(".maps");

static __always_inline __u32 share_id(__u32 level)
{
    return (__u32)bpf_get_current_pid_tgid() << LEVEL_BITS | level;
}

static __always_inline struct openmp_share *share_find(__u32 id)
{
    return bpf_map_lookup_elem(&openmp_shares, &id);
}

static __always_inline struct openmp_share *share_claim(__u32 id)
{
    struct openmp_share *share = share_find(id);
    if (share)
        return share;
    bpf_map_update_elem(&openmp_shares, &id, &(struct openmp_share){0}, BPF_NOEXIST);
    return share_find(id);
}

/* `barrier` is its function. False when there is no room. */
static __always_inline bool team_arrive(struct openmp_share *share, __u32 id, __u32 barrier)
{
    struct openmp_team team = {share->token, bpf_get_current_pid_tgid() >> 32, barrier};
    __u32 *last = bpf_map_lookup_elem(&openmp_teams, &team);
    if (!last) {
        bpf_map_update_elem(&openmp_teams, &team, &(__u32){0}, BPF_NOEXIST);
        last = bpf_map_lookup_elem(&openmp_teams, &team);
    }
    if (last)
        share->next = __sync_lock_test_and_set(last, id);
    return last;
}

struct release {
    struct thread_calls *master;
    struct call_outcome outcome;
    __u32 barrier;
    __u32 next;
};

/* Time is taken after the worker can know, so that nothing which it announces is later. */
static __always_inline void send_end_for(struct thread_calls *master, struct thread_calls *worker,
                                         __u32 level)
{
    struct call_record *record = &master->outgoing;
    __u32 own_tid = record->call.tid;
    record->call.tid = worker->outgoing.call.tid;
    record->call.flags = CALL_BY_OTHER | CALL_WITHOUT_RESULT;
    record->call.result = 0;
    describe_call(record, worker, level);
    call_at(worker, level)->ended = TEAM_END_SENT;
    record->header = (struct record_header){.time = bpf_ktime_get_ns(), .kind = RECORD_CALL_END};
    send_or_queue(record);
    record->call.tid = own_tid;
}

static long release_next(__u32 index, struct release *release)
{
    __u32 id = release->next;
    struct openmp_share *share = id ? share_find(id) : NULL;
    if (!share)
        return 1;
    release->next = share->next;
    share->next = 0;
    __u32 level = id & ((1 << LEVEL_BITS) - 1);
    struct thread_calls *worker = calls_find(id >> LEVEL_BITS);
    if (!worker || level >= worker->depth)
        return 0;
    struct open_call *call = call_at(worker, level);
    if (call->kind != CALL_OF_TEAM || call->function != release->barrier || call->ended)
        return 0;
    /* A worker that is at its calls, or in a deeper one, must end this one itself. */
    bool is_kept = worker->announced > level || is_worth_keeping(call, &release->outcome);
    barrier();
    if (is_kept && !worker->busy && worker->depth == level + 1)
        send_end_for(release->master, worker, level);
    else
        call->ended = release->outcome.end;
    return 0;
}

/* For a master whose innermost call is that barrier. */
SUBPROGRAM int team_release(struct thread_calls *master, __u64 time)
{
    const struct openmp_share *share = share_find(share_id(master->depth - 1));
    if (!share)
        return 0;
    struct openmp_team team = {share->token, bpf_get_current_pid_tgid() >> 32,
                               innermost_call(master)->function};
    __u32 *last = bpf_map_lookup_elem(&openmp_teams, &team);
    if (!last)
        return 0;
    struct release release = {master, {.end = time}, team.function, __sync_lock_test_and_set(last, 0)};
    bpf_loop(TEAM_SIZE_MAX, release_next, &release, 0);
    return 0;
}
