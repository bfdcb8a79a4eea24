/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The records of calls and waits, with their stacks. */
#pragma once

#include "call_threads.h"
#include "stacks.h"

/* Sized and emptied by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 1);
    __uint(value_size, sizeof(struct call_record));
} queued_calls __weak SEC(".maps");

static __always_inline __u64 call_bytes(const struct call *call)
{
    __u64 words = call->word_count;
    barrier_var(words);
    if (words > CALL_WORDS_MAX)
        words = CALL_WORDS_MAX;
    barrier_var(words);
    return sizeof *call - sizeof call->words + words * WORD;
}

static __always_inline bool send_bare(struct call_record *record)
{
    return ring_send(RING_CALLS, &record->header, sizeof record->header + call_bytes(&record->call));
}

/*
 * For the end of a call that was announced, which no tally can stand in for. Linux 6.1 refuses a queue to a
 * sleepable program.
 */
static __always_inline void send_or_queue(struct call_record *record)
{
    if (ring_fullness(RING_CALLS) >= FULL_FOR_CALLS && bpf_map_push_elem(&queued_calls, record, 0) == 0)
        call_control.has_overflow = true;
    else
        send_bare(record);
}

/* Without a call, the stack is the whole of it. */
SUBPROGRAM int send_with_stack(void *context, struct task_struct *task, struct call_record *record,
                               const struct open_call *call)
{
    struct sample_scratch *scratch = ring_fullness(RING_CALLS) < FULL_FOR_STACKS ? scratch_claim() : NULL;
    if (!scratch) {
        record->call.flags |= CALL_STACK_LOST;
        return send_bare(record);
    }
    bool in_kernel = !call || call->kind == CALL_IN_KERNEL;
    scratch->record = (struct sample_record){
        .header = {.time = record->header.time, .kind = record->header.kind, .detail = CALL_HAS_STACK},
        .tid = task->pid,
        .pid = task->tgid,
        .scratch_level = scratch->claimed,
        .ip = call && in_kernel ? call->origin.ip : 0,
    };
    scratch->length = 0;
    if (in_kernel)
        scratch->length = add_kernel_chain(context, task, scratch, 0);
    /* Through memory, so that the verifier follows one path from here on. */
    __u64 size = sizeof scratch->record + (*(volatile __u64 *)&scratch->length & (1024 - WORD));
    size += add_user_half(scratch, task, size, call && call->kind == CALL_IN_USER ? &call->origin : NULL);
    __builtin_memcpy(record_at(scratch, size, largest_stack_record()), &record->call, sizeof record->call);
    bool sent = scratch_send(RING_CALLS, scratch, size + call_bytes(&record->call));
    scratch_release(scratch);
    return sent;
}

/* The time and, for an end, the result and flags are set already. */
static __always_inline void describe_call(struct call_record *record, struct thread_calls *calls, __u32 level)
{
    const struct open_call *call = call_at(calls, level);
    record->call.begin = call->begin;
    record->call.function = call->function;
    record->call.level = level;
    record->call.flags |= call->flags;
    record->call.word_count = 0;
    if (call_settings.io && call->kind == CALL_OF_SYSTEM && calls->io[IO_WORD_ROLE] != IO_NONE) {
        record->call.word_count = IO_WORDS;
        __builtin_memcpy(record->call.words, calls->io, sizeof calls->io);
    }
}

static __always_inline bool send_call(void *context, struct task_struct *task, struct call_record *record,
                                      const struct open_call *call)
{
    /* The launcher's stack is ours. */
    if (!call_settings.stacks || call->kind == CALL_OF_TEAM || task->tgid == (int)control.launching_pid)
        return send_bare(record);
    return send_with_stack(context, task, record, call);
}
