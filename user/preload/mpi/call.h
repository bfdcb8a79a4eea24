/* One MPI call, as the decoders of its arguments see it. */
#pragma once

#include "preload/calls.h"
#include "preload/mpi/comms.h"

enum {
    MPI_WORDS = 13 /* the most arguments that any function has */
};

struct wrapped_call {
    struct traced_call *traced; /* apart, so that the rest can stay in registers */
    const struct mpi_function *function;
    word *arguments;
    int result;
    uint64_t known_up_to; /* the last handle that is older than the call */
    const void *requests; /* a copy from before the call; NULL without memory */
    void *statuses;       /* the program's, or ours in their place; NULL for none */
    word freed;           /* the handle that the call frees */
    struct known_comm *comm;
    struct known_comm *held; /* where threads meet, the communicator as it was before the call; or NULL */
    struct preload_call *outcome;
};

/* What is done around the calls of one action. Any may be NULL. They run under one lock where threads meet.
 */
struct call_decoder {
    /* Also for a poll that joins a run, and so without the lock. */
    void (*prepare)(struct wrapped_call *call);
    /* Says in call_open() what the call was given. */
    void (*describe)(struct wrapped_call *call);
    void (*succeeded)(struct wrapped_call *call);
    void (*failed)(struct wrapped_call *call);
};

/* transfers.c */
extern const struct call_decoder transfer_decoder, probe_decoder;
/* requests.c */
extern const struct call_decoder start_decoder, completion_decoder, cancel_decoder, free_request_decoder;
/* collectives.c */
extern const struct call_decoder collective_decoder, neighbours_decoder;
/* lives.c */
extern const struct call_decoder init_decoder, finalize_decoder, init_session_decoder,
    finalize_session_decoder, make_comm_decoder, free_comm_decoder;
/* windows.c */
extern const struct call_decoder make_window_decoder, free_window_decoder, access_decoder, fence_decoder,
    synchronize_decoder, notify_decoder;
/* files.c */
extern const struct call_decoder open_file_decoder, close_file_decoder, use_file_decoder,
    join_on_file_decoder;

/* `symbol` is twice the function's row, plus one for its PMPI_ name. */
int mpi_call(word arguments[MPI_WORDS], unsigned symbol, const void *return_address);

/* From now on several threads may be in MPI at once. */
void mpi_call_expect_threads(void);

static inline enum mpi_parameter on_side(enum mpi_side side, enum mpi_parameter parameter)
{
    return parameter + side * SIDE_PARAMETERS;
}

static inline bool has(const struct wrapped_call *call, enum mpi_parameter parameter)
{
    return call->function->at[parameter] != NO_ARGUMENT;
}

/* 0 for a parameter that the function lacks. */
static inline word argument(const struct wrapped_call *call, enum mpi_parameter parameter)
{
    return has(call, parameter) ? call->arguments[call->function->at[parameter]] : 0;
}

static inline word handle_argument(const struct wrapped_call *call, enum mpi_parameter parameter)
{
    return as_handle(argument(call, parameter));
}

/* After the call has succeeded. */
static inline struct known_comm *comm_of(const struct wrapped_call *call)
{
    return call->held && call->held->blank.size ? call->held : comm_learn(handle_argument(call, AT_COMM));
}

/* 0 for a null pointer, which is an error that the library is to report. */
static inline word pointed_handle(const struct wrapped_call *call, enum mpi_parameter parameter)
{
    return argument(call, parameter) ? handle_at(as_pointer(argument(call, parameter)), 0) : 0;
}

/* What one side has for its nth peer. Without any count, that is one element. */
static ALWAYS_INLINE uint64_t part_bytes(const struct wrapped_call *call, enum mpi_side side, int index)
{
    bool is_large = call->function->traits & TRAIT_LARGE_COUNTS;
    word one = argument(call, on_side(side, AT_COUNT));
    const void *counts = as_pointer(argument(call, on_side(side, AT_COUNTS)));
    const void *types = as_pointer(argument(call, on_side(side, AT_TYPES)));
    int64_t count = counts ? (is_large ? ((const int64_t *)counts)[index] : ((const int *)counts)[index])
                    : has(call, on_side(side, AT_COUNT)) ? (is_large ? (int64_t)one : (int)one)
                                                         : !has(call, on_side(side, AT_COUNTS));
    return bytes_of(count, types && count ? handle_at(types, (size_t)index)
                                          : handle_argument(call, on_side(side, AT_TYPE)));
}

/* Puts ours in the place of so many statuses that the program ignores. */
static inline void supply_statuses(struct wrapped_call *call, size_t count)
{
    if (!has(call, AT_STATUSES))
        return;
    word *given = &call->arguments[call->function->at[AT_STATUSES]];
    call->statuses = *given == abi.no_status
                         ? scratch_reserve(&call->traced->thread->statuses, (count + 1) * abi.status_bytes)
                         : as_pointer(*given);
    if (call->statuses)
        *given = (word)call->statuses;
}

static inline void describe_call(struct wrapped_call *call, const struct mpi_event *event)
{
    struct preload_open_call *open = call_open(call->traced);
    open->events[open->event_count++] = *event;
}

/* For what begins and ends within the call. */
static inline void add_event(struct wrapped_call *call, const struct mpi_event *event)
{
    call_add_event(call->traced, event, call_posting(call->traced));
}
