/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What is remembered of MPI: each thread's call, and what each process's handles stand for. */
#pragma once

#include "mpi_records.h"
#include "user_calls.h"

enum {
    DIMENSIONS_MAX = 8,
    CHUNK_BYTES = 512,
};

struct made_comm {
    __u64 identity;
    __u32 children;
    __u32 maker;
    __u32 dimension_count;
    __u32 dimensions[DIMENSIONS_MAX];
};

/* The outermost MPI call of a thread. */
struct probed_mpi_call {
    __u64 stack_pointer; /* its caller's; 0 between calls */
    __u64 moved;         /* bytes that it sends */
    __u32 serial;        /* of its process */
    __u32 level;         /* among the thread's open calls, if it is there */
    __u8 is_open_call;
    __u8 is_decoded;
    __u8 has_news; /* a poll found something */
    __u8 unused[5];
    struct mpi_function function; /* with its process's library */
    __u64 arguments[NO_ARGUMENT + 1];
    struct mpi_event sides[2]; /* what it has begun; a collective is in the first */
    struct made_comm made;
    struct call_outcome outcome;
    struct mpi_event_record outgoing;
};

enum object_kind {
    OBJECT_COMM,
    OBJECT_REQUEST,
    OBJECT_DISPLACED, /* a request whose handle was given out again before its own call had returned */
    OBJECT_MESSAGE,
    OBJECT_GROUP,
    OBJECT_COUNTER,
};

struct object_key {
    __u64 handle;
    __u32 serial;
    __u32 kind;
};

union mpi_object {
    struct { /* a request or a message */
        struct mpi_event event;
        __u64 since;
        __u32 tid;
    };
    struct made_comm comm;
    __u64 number;
};

struct request_chunk {
    __u8 bytes[CHUNK_BYTES];
};

const volatile struct mpi_settings mpi_settings = {0};

/* What a new entry of any map begins as. */
static union {
    struct probed_rank process;
    struct probed_mpi_call call;
    struct request_chunk chunk;
    union mpi_object object;
} blank;

/* All are sized by the loader. What threads and processes leave behind in the last three ages out. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct mpi_function);
} mpi_functions SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct probed_rank);
} mpi_processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct probed_mpi_call);
} mpi_calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, struct object_key);
    __type(value, union mpi_object);
} mpi_objects SEC(".maps");

/* The requests that a thread waits for, which the library overwrites. By tid and number. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct request_chunk);
} mpi_chunks SEC(".maps");

/* For bpf_loop. */
struct mpi_walk {
    struct probed_mpi_call *call;
    __u64 subject;
    __u64 sum;
};

static __always_inline void *find_or_add(void *map, const void *key)
{
    void *value = bpf_map_lookup_elem(map, key);
    if (value)
        return value;
    bpf_map_update_elem(map, key, &blank, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, key);
}

static __always_inline union mpi_object *object_find(const struct probed_mpi_call *call,
                                                     enum object_kind kind, __u64 handle)
{
    return bpf_map_lookup_elem(&mpi_objects, &(struct object_key){handle, call->serial, kind});
}

static __always_inline union mpi_object *object_claim(const struct probed_mpi_call *call,
                                                      enum object_kind kind, __u64 handle)
{
    return find_or_add(&mpi_objects, &(struct object_key){handle, call->serial, kind});
}

static __always_inline void object_forget(const struct probed_mpi_call *call, enum object_kind kind,
                                          __u64 handle)
{
    bpf_map_delete_elem(&mpi_objects, &(struct object_key){handle, call->serial, kind});
}

static __always_inline bool has(const struct probed_mpi_call *call, __u32 parameter)
{
    return call->function.at[parameter] != NO_ARGUMENT;
}

/* 0 when the function has none. */
static __always_inline __u64 argument(const struct probed_mpi_call *call, __u32 parameter)
{
    return call->arguments[call->function.at[parameter] & NO_ARGUMENT];
}

static __always_inline __u32 on_side(__u32 side, enum mpi_parameter parameter)
{
    return (side & 1) * SIDE_PARAMETERS + parameter;
}

/* Both are 0 where the memory cannot be read. */
static __always_inline __u64 user_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (void *)address);
    return word;
}

static __always_inline __s32 user_int(__u64 address)
{
    __s32 number;
    bpf_probe_read_user(&number, sizeof number, (void *)address);
    return number;
}

/* The event is in the call's outgoing record. */
SUBPROGRAM int event_send(struct probed_mpi_call *call, enum mpi_event_kind kind)
{
    struct mpi_event_record *record = &call->outgoing;
    record->event.kind = kind;
    call->has_news = true;
    if (kind == MPI_SENDING || kind == MPI_COLLECTING)
        call->moved += record->event.bytes;
    if (call->is_open_call && !mpi_settings.profile)
        ring_send(RING_CALLS, &record->header, sizeof *record);
    return 0;
}
