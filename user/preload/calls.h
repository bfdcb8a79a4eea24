/*
 * The record of one wrapped call: on the timeline while the rank's allowance lasts, and otherwise in totals.
 *
 *     call_begin(); call_show(); ... the real function ...; call_end(); call_add_event() ...; call_finish();
 *
 * A poll that fails ends with call_fail_poll() instead.
 */
#pragma once

#include "preload/threads.h"

struct traced_call {
    volatile uintptr_t mark; /* first, so that the thread's `outer_mark` leads to the call */
    struct calling_thread *thread;
    const void *frame; /* any fixed address in the wrapper's */
    const void *return_address;
    uint16_t function;
    bool is_poll;

    uint16_t path;
    bool joins_run; /* it follows a failed poll at once, and needs no call_show() */
    bool is_kept;
    uint64_t begin;
    uint64_t end;
    uint64_t polls;        /* that it stands for, or 0 */
    struct mpi_event comm; /* its first event, for the communicator; none while its size is 0 */
};

/* Member by member, as it is done for each poll. */
static inline void call_init(struct traced_call *call, struct calling_thread *thread, uint16_t function,
                             bool is_poll, const void *frame, const void *return_address)
{
    call->thread = thread;
    call->frame = frame;
    call->return_address = return_address;
    call->function = function;
    call->is_poll = is_poll;
    call->joins_run = call->is_kept = false;
    call->polls = 0;
    call->comm.size = 0;
}

void call_begin(struct traced_call *call);

/* Where the caller puts what the call was given, between call_begin() and call_show(). */
static inline struct preload_open_call *call_open(const struct traced_call *call)
{
    return &call->thread->ring.memory->open;
}

/* From now on the recorder can see that the thread is in the call. */
void call_show(struct traced_call *call);

void call_end(struct traced_call *call);
void call_fail_poll(struct traced_call *call);

/* What to pass as `since` for an operation that this call posts: 0 if it is kept. */
static inline uint64_t call_posting(const struct traced_call *call)
{
    return call->thread->counting_since;
}

/* An operation is kept or counted as a whole, so the end of a kept one keeps the call too. */
void call_add_event(struct traced_call *call, const struct mpi_event *event, uint64_t since);

/* `outcome` has the result, and for I/O the amount and the file. */
void call_finish(struct traced_call *call, const struct preload_call *outcome);
