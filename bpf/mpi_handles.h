/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * The two ABIs. Open MPI's handles are pointers. MPICH's are 32-bit numbers that name a place in a pool, and
 * each object there begins with its own handle, which checks what we find.
 */
#pragma once

#include "mpi_state.h"

#define MPICH_WORLD 0x44000000U
#define MPICH_SELF 0x44000001U
#define MPICH_FLOAT_INT 0x8c000000U
#define MPICH_DOUBLE_INT 0x8c000001U

enum mpich_place {
    MPICH_BUILT_IN = 1,
    MPICH_DIRECT,
    MPICH_INDIRECT,
};

static __always_inline bool is_mpich(const struct probed_mpi_call *call)
{
    return call->function.library.abi == ABI_MPICH;
}

static __always_inline __u32 mpich_place(__u32 handle)
{
    return handle >> 30;
}

static __always_inline __u64 handle_bytes(const struct probed_mpi_call *call)
{
    return sizeof(__u64) >> is_mpich(call);
}

static __always_inline __u64 as_handle(const struct probed_mpi_call *call, __u64 word)
{
    return is_mpich(call) ? (__u32)word : word;
}

SUBPROGRAM __u64 user_handle(const struct probed_mpi_call *call, __u64 array, __u64 index)
{
    return is_mpich(call) ? (__u32)user_int(array + index * sizeof(__u32)) : user_word(array + index * WORD);
}

static __always_inline __u64 mpich_object_bytes(__u64 pool)
{
    return (__u32)user_int(pool - WORD);
}

/* Versions differ in where a pool has its further blocks, and in how many objects those hold. */
SUBPROGRAM __u64 mpich_object(__u64 pool, __u32 handle)
{
    __u64 bytes = mpich_object_bytes(pool);
    __u64 index = handle & 0x03ffffff;
    if (mpich_place(handle) == MPICH_DIRECT) {
        __u64 object = user_word(pool) + index * bytes;
        return (__u32)user_int(object) == handle ? object : 0;
    }
#pragma unroll
    for (__u32 form = 0; form < 4; form++) {
        __u32 shift = form & 2 ? 16 : 12;
        __u64 blocks = user_word(pool - (form & 1 ? 3ULL : 4ULL) * WORD);
        __u64 object = user_word(blocks + (index >> shift) * WORD) + (index & ((1U << shift) - 1)) * bytes;
        if ((__u32)user_int(object) == handle)
            return object;
    }
    return 0;
}

SUBPROGRAM __u64 type_bytes(const struct probed_mpi_call *call, __u64 type)
{
    const struct mpi_library *library = &call->function.library;
    if (is_mpich(call) && mpich_place(type) <= MPICH_BUILT_IN)
        return mpich_place(type) * (type >> 8 & 0xff);
    return user_word((is_mpich(call) ? mpich_object(library->type_pool, type) : type) +
                     library->type_size_offset);
}

/* COMM_UNKNOWN for any but the two that always exist. */
static __always_inline __u64 built_in_comm(const struct probed_mpi_call *call, __u64 handle)
{
    const struct mpi_library *library = &call->function.library;
    return handle == (is_mpich(call) ? MPICH_WORLD : library->world) ? COMM_WORLD
           : handle == (is_mpich(call) ? MPICH_SELF : library->self) ? COMM_SELF
                                                                     : COMM_UNKNOWN;
}

/* The size is 0 unless it is a communicator with the caller in it. */
static __always_inline void read_membership(const struct mpi_library *library, __u64 object,
                                            struct mpi_event *event)
{
    __u64 group = library->abi == ABI_MPICH ? object : user_word(object + library->group_offset);
    event->rank = user_int(object + library->rank_offset);
    event->size = user_int(group + library->size_offset);
    if (event->rank >= event->size)
        event->size = 0;
}

/* Fills in what an event says of its communicator. */
SUBPROGRAM int comm_describe(const struct probed_mpi_call *call, __u64 handle, struct mpi_event *event)
{
    const struct mpi_library *library = &call->function.library;
    event->comm = built_in_comm(call, handle);
    event->maker = MAKER_NONE;
    __u64 object = event->comm == COMM_WORLD  ? library->world
                   : event->comm == COMM_SELF ? library->self
                   : is_mpich(call)           ? mpich_object(library->comm_pool, handle)
                                              : handle;
    read_membership(library, object, event);
    const union mpi_object *made = event->comm ? NULL : object_find(call, OBJECT_COMM, handle);
    if (made) {
        event->comm = made->comm.identity;
        event->maker = made->comm.maker;
    }
    return 0;
}

static __always_inline __s32 as_peer(const struct probed_mpi_call *call, __s32 rank)
{
    return rank >= 0 ? rank : rank == -1 - is_mpich(call) ? MPI_ANY : MPI_NOBODY;
}

static __always_inline bool is_in_place(const struct probed_mpi_call *call, __u64 buffer)
{
    return buffer == (is_mpich(call) ? -1ULL : 1);
}

/* The libraries give one and the same request for whatever was over at once. */
static __always_inline bool request_is_finished(const struct probed_mpi_call *call, __u64 handle)
{
    return is_mpich(call) ? mpich_place(handle) == MPICH_BUILT_IN
                          : handle == call->function.library.finished_request;
}

union mpi_status {
    struct {
        __s32 source;
        __s32 tag;
        __s32 error;
        __s32 cancelled;
        __u64 bytes;
    } open_mpi;
    struct {
        __u32 low_bytes;
        __u32 high_bytes_and_cancelled;
        __s32 source;
        __s32 tag;
        __s32 error;
    } mpich;
};

/* Corrects a receive by one of the call's statuses, unless they are ignored. True when it was cancelled. */
SUBPROGRAM int status_read(const struct probed_mpi_call *call, __u64 index, struct mpi_event *event)
{
    union mpi_status status = {0};
    __u64 statuses = argument(call, AT_STATUSES);
    __u64 bytes = is_mpich(call) ? sizeof status.mpich : sizeof status.open_mpi;
    if (statuses <= 1 || event->ignores_status ||
        bpf_probe_read_user(&status, bytes, (void *)(statuses + index * bytes)) != 0)
        return false;
    if (is_mpich(call) ? status.mpich.high_bytes_and_cancelled & 1 : status.open_mpi.cancelled)
        return true;
    event->flags = EVENT_FROM_STATUS;
    if (event->kind != MPI_RECEIVING)
        return false;
    event->peer = as_peer(call, is_mpich(call) ? status.mpich.source : status.open_mpi.source);
    event->tag = is_mpich(call) ? status.mpich.tag : status.open_mpi.tag;
    event->bytes = is_mpich(call)
                       ? (__u64)(status.mpich.high_bytes_and_cancelled >> 1) << 32 | status.mpich.low_bytes
                       : status.open_mpi.bytes;
    return false;
}
