/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Messages and collectives: what a call begins, and the requests that carry it to its end. */
#pragma once

#include "mpi_handles.h"

enum {
    REQUESTS_MAX = 65536, /* in one call; any more lapse */
};

static __always_inline __u64 as_count(const struct probed_mpi_call *call, __u64 word)
{
    __s64 count = call->function.traits & TRAIT_LARGE_COUNTS ? (__s64)word : (__s32)word;
    return count > 0 ? count : 0;
}

/* What one side of the call has for one rank. */
SUBPROGRAM __u64 part_bytes(const struct probed_mpi_call *call, __u32 side, __u64 rank)
{
    __u64 count = argument(call, on_side(side, AT_COUNT));
    __u64 counts = argument(call, on_side(side, AT_COUNTS));
    if (counts)
        count = call->function.traits & TRAIT_LARGE_COUNTS ? user_word(counts + rank * WORD)
                                                           : (__u64)user_int(counts + rank * sizeof(__s32));
    __u64 types = argument(call, on_side(side, AT_TYPES));
    __u64 type = types ? user_handle(call, types, rank) : argument(call, on_side(side, AT_TYPE));
    return as_count(call, count) * type_bytes(call, type);
}

static long add_part(__u32 rank, struct mpi_walk *walk)
{
    walk->call->outgoing.event.other += part_bytes(walk->call, walk->subject, rank);
    return 0;
}

/* In place, a buffer has what the other side says. */
SUBPROGRAM __u64 buffer_bytes(struct probed_mpi_call *call, __u32 side)
{
    const struct mpi_event *event = &call->sides[0];
    __u32 share = call->function.shares[side & 1];
    /* Between two groups, roots and counts are about the other one. */
    if (event->comm == COMM_UNKNOWN && call->function.library.saw_init)
        return 0;
    if (!(share & (event->peer == (__s32)event->rank ? SHARE_ROOT : SHARE_OTHERS)))
        return 0;
    side ^= is_in_place(call, argument(call, on_side(side, AT_BUFFER)));
    if (!(share & SHARE_EACH) || !has(call, on_side(side, AT_COUNTS)))
        return part_bytes(call, side, event->rank) * (share & SHARE_EACH ? event->size : 1);
    call->outgoing.event.other = 0;
    bpf_loop(event->size, add_part, &(struct mpi_walk){call, side, 0}, 0);
    return call->outgoing.event.other;
}

static __always_inline __u64 first_request(const struct probed_mpi_call *call)
{
    return user_handle(call, argument(call, AT_REQUESTS), 0);
}

/* Tells of an operation that begins now. */
SUBPROGRAM int operation_begin(struct probed_mpi_call *call, struct mpi_event *event, bool has_request)
{
    if (event->peer == MPI_NOBODY && event->kind != MPI_COLLECTING)
        return 0;
    __u32 pid = bpf_get_current_pid_tgid() >> 32;
    struct probed_rank *process = has_request ? bpf_map_lookup_elem(&mpi_processes, &pid) : NULL;
    event->request = process ? __sync_fetch_and_add(&process->last_request, 1) + 1 : 0;
    event->is_active = true;
    call->outgoing.event = *event;
    if (has_request || event->kind != MPI_RECEIVING)
        event_send(call, event->kind);
    return 0;
}

/* `status` counts among the call's. */
SUBPROGRAM int operation_end(struct probed_mpi_call *call, const struct mpi_event *event, __u64 status)
{
    if (!event->is_active)
        return 0;
    call->outgoing.event = *event;
    /* A send's status has nothing else, and not every library fills it. */
    bool reads = event->kind == MPI_RECEIVING || (call->outgoing.event.flags & EVENT_MAY_BE_CANCELLED);
    bool cancelled = reads && status_read(call, status, &call->outgoing.event);
    if (event->request || event->kind != MPI_SENDING)
        event_send(call, cancelled ? MPI_CANCELLED : event->kind - MPI_SENDING + MPI_SENT);
    return 0;
}

/* For a handle that is given up, or that the library gives out again. */
SUBPROGRAM int request_forget(struct probed_mpi_call *call, enum object_kind kind, __u64 handle)
{
    const union mpi_object *request = object_find(call, kind, handle);
    if (!request)
        return 0;
    call->outgoing.event = request->event;
    bool is_given_up = call->function.action == ACTION_FREE_REQUEST;
    if (request->event.is_active)
        event_send(call, is_given_up && request->event.kind == MPI_SENDING ? MPI_SENT : MPI_LAPSED);
    object_forget(call, kind, handle);
    return 0;
}

/* After a call that began the operation, or prepared it. */
SUBPROGRAM int operation_hand_over(struct probed_mpi_call *call, struct mpi_event *event)
{
    __u64 handle = has(call, AT_REQUESTS) ? first_request(call) : 0;
    if (!has(call, AT_REQUESTS) || request_is_finished(call, handle))
        return operation_end(call, event, 0);
    union mpi_object *request = object_claim(call, OBJECT_REQUEST, handle);
    if (!request)
        return 0;
    if (request->event.is_active && request->tid != call->outgoing.tid) {
        request_forget(call, OBJECT_DISPLACED, handle);
        bpf_map_update_elem(&mpi_objects, &(struct object_key){handle, call->serial, OBJECT_DISPLACED},
                            request, 0);
    } else if (request->event.is_active) {
        call->outgoing.event = request->event;
        event_send(call, MPI_LAPSED);
    }
    request->since = call->outgoing.header.time;
    request->tid = call->outgoing.tid;
    request->event = *event;
    return 0;
}

static __always_inline void event_prepare(struct probed_mpi_call *call, struct mpi_event *event,
                                          enum mpi_event_kind kind)
{
    *event = (struct mpi_event){.kind = kind, .is_persistent = call->function.traits & TRAIT_PERSISTENT};
    comm_describe(call, as_handle(call, argument(call, AT_COMM)), event);
}

SUBPROGRAM int side_describe(struct probed_mpi_call *call, __u32 side)
{
    struct mpi_event *event = &call->sides[side & 1];
    event_prepare(call, event, side & 1 ? MPI_RECEIVING : MPI_SENDING);
    event->peer = as_peer(call, (__s32)argument(call, on_side(side, AT_PEER)));
    event->tag = (__s32)argument(call, on_side(side, AT_TAG));
    event->bytes = part_bytes(call, side, 0);
    return 0;
}

/* What a matching probe took out of the queue. */
static __always_inline void message_recall(struct probed_mpi_call *call, struct mpi_event *event)
{
    __u64 handle = user_handle(call, argument(call, AT_MESSAGE), 0);
    const union mpi_object *message = object_find(call, OBJECT_MESSAGE, handle);
    __u64 room = event->bytes;
    if (message)
        *event = message->event;
    if (!(event->flags & EVENT_FROM_STATUS))
        event->bytes = room;
    object_forget(call, OBJECT_MESSAGE, handle);
}

static __always_inline bool receives(const struct probed_mpi_call *call)
{
    return has(call, on_side(SIDE_RECEIVE, AT_PEER)) || has(call, AT_MESSAGE);
}

/* Where one request stands for both sides, it is the receive's. */
static __always_inline void transfer_begin(struct probed_mpi_call *call)
{
    bool begins = !(call->function.traits & TRAIT_PERSISTENT);
    if (has(call, AT_PEER)) {
        side_describe(call, SIDE_SEND);
        if (begins)
            operation_begin(call, &call->sides[SIDE_SEND], has(call, AT_REQUESTS) && !receives(call));
    }
    if (!receives(call))
        return;
    side_describe(call, SIDE_RECEIVE);
    if (has(call, AT_MESSAGE))
        message_recall(call, &call->sides[SIDE_RECEIVE]);
    if (begins)
        operation_begin(call, &call->sides[SIDE_RECEIVE], has(call, AT_REQUESTS));
}

static __always_inline void transfer_end(struct probed_mpi_call *call)
{
    struct mpi_event *event = receives(call) ? &call->sides[SIDE_RECEIVE] : &call->sides[SIDE_SEND];
    /* MPICH leaves the status of MPI_Isendrecv empty. */
    event->ignores_status = has(call, AT_PEER) && has(call, AT_REQUESTS) && receives(call);
    operation_hand_over(call, event);
}

static __always_inline void probe_end(struct probed_mpi_call *call)
{
    call->has_news = !has(call, AT_FLAG) || user_int(argument(call, AT_FLAG));
    if (!call->has_news || !has(call, AT_MESSAGE))
        return;
    struct mpi_event *event = &call->sides[SIDE_RECEIVE];
    side_describe(call, SIDE_RECEIVE);
    status_read(call, 0, event);
    union mpi_object *message =
        object_claim(call, OBJECT_MESSAGE, user_handle(call, argument(call, AT_MESSAGE), 0));
    if (message)
        message->event = *event;
}

static __always_inline void collective_begin(struct probed_mpi_call *call)
{
    struct mpi_event *event = &call->sides[0];
    event_prepare(call, event, MPI_COLLECTING);
    event->collective = call->function.variant;
    event->peer = has(call, AT_ROOT) ? (__s32)argument(call, AT_ROOT) : MPI_NOBODY;
    if (!event->is_persistent)
        operation_begin(call, event, has(call, AT_REQUESTS));
}

/* By now the library has read the counts, so their pages are present. */
static __always_inline void collective_end(struct probed_mpi_call *call)
{
    struct mpi_event *event = &call->sides[0];
    event->bytes = buffer_bytes(call, SIDE_SEND);
    event->other = buffer_bytes(call, SIDE_RECEIVE);
    if (!event->is_persistent)
        call->moved = event->bytes;
    operation_hand_over(call, event);
}

static __always_inline __u32 request_count(const struct probed_mpi_call *call)
{
    __s32 count = has(call, AT_NUMBER) ? (__s32)argument(call, AT_NUMBER) : 1;
    return count < 0 ? 0 : count < REQUESTS_MAX ? count : REQUESTS_MAX;
}

static long start_request(__u32 index, struct mpi_walk *walk)
{
    struct probed_mpi_call *call = walk->call;
    union mpi_object *request =
        object_find(call, OBJECT_REQUEST, user_handle(call, argument(call, AT_REQUESTS), index));
    call->outgoing.event = request ? request->event : (struct mpi_event){0};
    /* One that was prepared before the probes were set is reported as an empty send, to be counted. */
    if (!request || request->event.is_active)
        event_send(call, request ? MPI_LAPSED : MPI_SENDING);
    if (request)
        operation_begin(call, &request->event, true);
    return 0;
}

static __always_inline __u64 chunk_key(const struct probed_mpi_call *call, __u64 number)
{
    return number << 32 | call->outgoing.tid;
}

static long save_chunk(__u32 number, struct mpi_walk *walk)
{
    __u64 key = chunk_key(walk->call, number);
    struct request_chunk *chunk = find_or_add(&mpi_chunks, &key);
    __u64 bytes = walk->sum - (__u64)number * CHUNK_BYTES;
    barrier_var(bytes);
    if (bytes > CHUNK_BYTES)
        bytes = CHUNK_BYTES;
    barrier_var(bytes);
    if (chunk)
        bpf_probe_read_user(chunk->bytes, bytes, (void *)(walk->subject + (__u64)number * CHUNK_BYTES));
    return 0;
}

static __always_inline void requests_save(struct probed_mpi_call *call)
{
    struct mpi_walk walk = {call, argument(call, AT_REQUESTS), request_count(call) * handle_bytes(call)};
    bpf_loop((walk.sum + CHUNK_BYTES - 1) / CHUNK_BYTES, save_chunk, &walk, 0);
}

static long complete_request(__u32 position, struct mpi_walk *walk)
{
    struct probed_mpi_call *call = walk->call;
    __u32 index = walk->subject ? (__u32)user_int(walk->subject + position * sizeof(__s32)) : position;
    __u64 offset = index * handle_bytes(call);
    __u64 key = chunk_key(call, offset / CHUNK_BYTES);
    const struct request_chunk *chunk = bpf_map_lookup_elem(&mpi_chunks, &key);
    if (!chunk || index >= request_count(call))
        return 0;
    barrier_var(offset);
    __u64 word = *(const __u64 *)(chunk->bytes + (offset & (CHUNK_BYTES - WORD)));
    __u64 handle = as_handle(call, word >> offset % WORD * 8);
    union mpi_object *request = object_find(call, OBJECT_REQUEST, handle);
    enum object_kind kind = OBJECT_REQUEST;
    if (request && request->since > call->outgoing.begin)
        request = object_find(call, kind = OBJECT_DISPLACED, handle);
    if (!request)
        return 0;
    call->sides[0] = request->event;
    request->event.is_active = false;
    request->event.flags &= ~EVENT_MAY_BE_CANCELLED;
    if (!call->sides[0].is_persistent)
        object_forget(call, kind, handle);
    operation_end(call, &call->sides[0], position);
    return 0;
}

static __always_inline void requests_complete(struct probed_mpi_call *call)
{
    __s32 count = has(call, AT_LIST_LENGTH) ? user_int(argument(call, AT_LIST_LENGTH))
                  : has(call, AT_LIST)      ? 1
                                            : (__s32)request_count(call);
    if (count > 0 && (!has(call, AT_FLAG) || user_int(argument(call, AT_FLAG))))
        bpf_loop(count, complete_request, &(struct mpi_walk){call, argument(call, AT_LIST), 0}, 0);
}
