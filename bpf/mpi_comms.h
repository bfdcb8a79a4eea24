/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * A communicator's identity, which all its members arrive at without a word between them: they make the
 * children of a parent in the same order, and those that end up together have the same colour.
 */
#pragma once

#include "mpi_handles.h"

enum {
    RANGE_INTEGERS = 3,
};

static __always_inline __u64 stir(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL + 1;
    hash = (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9ULL;
    return hash ^ hash >> 29;
}

/* A group is known by the way that it was made. */
static __always_inline __u64 group_identity(const struct probed_mpi_call *call, enum mpi_parameter parameter)
{
    const union mpi_object *group =
        object_find(call, OBJECT_GROUP, as_handle(call, argument(call, parameter)));
    return group ? group->number : 0;
}

static long mix_in_rank(__u32 index, struct mpi_walk *walk)
{
    struct mpi_event *event = &walk->call->outgoing.event;
    event->comm = stir(event->comm, user_int(walk->subject + index * sizeof(__s32)));
    return 0;
}

SUBPROGRAM int group_made(struct probed_mpi_call *call)
{
    struct mpi_event *event = &call->outgoing.event;
    if (has(call, AT_COMM))
        comm_describe(call, as_handle(call, argument(call, AT_COMM)), event);
    else
        event->comm = stir(stir(group_identity(call, AT_GROUP), call->function.variant),
                           group_identity(call, AT_OTHER_GROUP));
    __u32 integers =
        (__u32)argument(call, AT_NUMBER) * (call->function.variant & GROUP_OF_RANGES ? RANGE_INTEGERS : 1);
    bpf_loop(integers, mix_in_rank, &(struct mpi_walk){call, argument(call, AT_LIST), 0}, 0);
    union mpi_object *group = object_claim(call, OBJECT_GROUP, user_handle(call, argument(call, AT_MADE), 0));
    if (group)
        group->number = event->comm;
    return 0;
}

struct slicing {
    struct probed_mpi_call *call;
    const struct made_comm *grid;
};

/* Ranks count through the last dimension first. The colour is the place in those that do not remain. */
static long slice_dimension(__u32 step, struct slicing *slicing)
{
    struct probed_mpi_call *call = slicing->call;
    struct made_comm *slice = &call->made;
    __u64 dimension = slicing->grid->dimension_count - 1 - step;
    barrier_var(dimension);
    __u32 length = slicing->grid->dimensions[dimension & (DIMENSIONS_MAX - 1)];
    if (user_int(argument(call, AT_LIST) + dimension * sizeof(__s32))) {
#pragma unroll
        for (int i = DIMENSIONS_MAX - 1; i > 0; i--)
            slice->dimensions[i] = slice->dimensions[i - 1];
        slice->dimensions[0] = length;
        slice->dimension_count++;
    } else {
        slice->identity = stir(slice->identity, call->sides[0].rank % length);
    }
    call->sides[0].rank /= length;
    return 0;
}

/* Leaves the child in the call. */
SUBPROGRAM int comm_derive(struct probed_mpi_call *call, struct made_comm *parent)
{
    struct made_comm *child = &call->made;
    __u32 maker = call->function.variant;
    __u64 colour = stir(group_identity(call, AT_GROUP), (__u32)argument(call, AT_COLOUR));
    __u64 identity =
        stir(call->sides[0].comm, maker == MAKER_SPLIT_TYPE ? colour ^ mpi_settings.host : colour);
    *child = maker == MAKER_DUP ? *parent : (struct made_comm){0};
    child->children = 0;
    child->maker = maker;
    if (maker == MAKER_CREATE_GROUP) {
        /* The rest of the parent does not take part. */
        union mpi_object *counter = object_claim(call, OBJECT_COUNTER, identity);
        child->identity = stir(~identity, counter ? counter->number++ : 0);
    } else {
        child->identity = stir(identity, parent->children++);
    }
    __u64 count = (__u32)argument(call, AT_NUMBER);
    barrier_var(count);
    if (maker == MAKER_CART && count <= DIMENSIONS_MAX) {
        bpf_probe_read_user(child->dimensions, count * sizeof(__u32), (void *)argument(call, AT_LIST));
        child->dimension_count = count;
    }
    if (maker == MAKER_CART_SUB)
        bpf_loop(parent->dimension_count, slice_dimension, &(struct slicing){call, parent}, 0);
    return 0;
}

SUBPROGRAM int comm_made(struct probed_mpi_call *call)
{
    struct mpi_event *parent = &call->sides[0];
    struct mpi_event *event = &call->outgoing.event;
    __u64 parent_handle = as_handle(call, argument(call, AT_COMM));
    __u64 handle = user_handle(call, argument(call, AT_MADE), 0);
    object_forget(call, OBJECT_COMM, handle);
    comm_describe(call, parent_handle, parent);
    union mpi_object *known = parent->comm ? object_claim(call, OBJECT_COMM, parent_handle) : NULL;
    if (!known)
        return 0;
    comm_derive(call, &known->comm);
    *event = (struct mpi_event){.rank = parent->rank, .size = parent->size, .other = parent->comm};
    /* A duplicate may not be ready yet. */
    if (call->made.maker != MAKER_DUP)
        comm_describe(call, handle, event);
    union mpi_object *made = event->size ? object_claim(call, OBJECT_COMM, handle) : NULL;
    if (!made)
        return 0;
    event->comm = call->made.identity = stir(call->made.identity, event->size) | 1ULL << 63;
    event->maker = call->made.maker;
    made->comm = call->made;
    event_send(call, MPI_COMM_MADE);
    return 0;
}
