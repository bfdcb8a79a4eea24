/*
 * The way of a call through its decoder. The decoders of frequent calls each have a runner of their own, with
 * everything inlined, which saves a quarter of the time.
 */
#pragma once

#include <pthread.h>
#include <unwind.h>

#include "format/mpi_functions.h"
#include "preload/mpi/call.h"

#define FRAME_MARK UINT64_C(0x6f7466326d61726b)

typedef int mpi_entry(word, word, word, word, word, word, word, word, word, word, word, word, word);

extern pthread_mutex_t decoders_lock;
extern _Atomic bool has_threads;

/*
 * The unwinder calls this as an exception passes a runner. A cleanup attribute would not do: it goes on with
 * our own copy of the unwinder, which cannot take over from the program's.
 */
_Unwind_Reason_Code leave_by_exception(int version, _Unwind_Action actions);

static inline int invoke(mpi_entry *entry, const word *a)
{
    return entry(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

static ALWAYS_INLINE void run_step(void (*step)(struct wrapped_call *), struct wrapped_call *call)
{
    if (!step)
        return;
    bool locks = atomic_load_explicit(&has_threads, memory_order_relaxed);
    if (locks)
        pthread_mutex_lock(&decoders_lock);
    step(call);
    if (locks)
        pthread_mutex_unlock(&decoders_lock);
}

/* Another thread may free the communicator while the call is under way. */
static inline void hold_comm(struct wrapped_call *call)
{
    call->held = comm_retain(comm_find(HANDLE_COMM, handle_argument(call, AT_COMM)));
}

static inline void release_comm(struct wrapped_call *call)
{
    comm_release(call->held);
}

static inline bool has_found_nothing(const struct wrapped_call *call)
{
    const int *answer = as_pointer(argument(call, has(call, AT_FLAG) ? AT_FLAG : AT_LIST_LENGTH));
    return *answer == 0;
}

static ALWAYS_INLINE void trace(struct wrapped_call *call, const struct call_decoder *decoder,
                                mpi_entry *next)
{
    struct traced_call *traced = call->traced;
    int *error_number = traced->thread->error_number;
    int saved = *error_number;
    call_begin(traced);
    call->known_up_to = atomic_load_explicit(&handles_latest, memory_order_relaxed);
    if (decoder->prepare)
        decoder->prepare(call);
    if (!traced->joins_run) {
        if (atomic_load_explicit(&has_threads, memory_order_relaxed) && has(call, AT_COMM))
            run_step(hold_comm, call);
        run_step(decoder->describe, call);
        call_show(traced);
    }
    *error_number = saved;
    call->result = invoke(next, call->arguments);
    saved = *error_number;
    if (traced->is_poll && call->result == 0 && has_found_nothing(call)) {
        call_fail_poll(traced);
    } else {
        call_end(traced);
        *call->outcome = (struct preload_call){.result = call->result};
        if (call->result == 0)
            run_step(decoder->succeeded, call);
        else
            run_step(decoder->failed, call);
        call_finish(traced, call->outcome);
    }
    if (call->held)
        run_step(release_comm, call);
    *error_number = saved;
}

#define RUNNER_PARAMETERS                                                                     \
    word *arguments, unsigned row, const void *return_address, struct calling_thread *thread, \
        mpi_entry *next, const struct mpi_function *function

typedef int mpi_runner(RUNNER_PARAMETERS);

static ALWAYS_INLINE int run_outermost(RUNNER_PARAMETERS, const struct call_decoder *decoder)
{
    /* The number says that the address is relative, in four bytes. */
    __asm__(".cfi_personality 0x1b, leave_by_exception");
    struct traced_call traced;
    struct preload_call outcome;
    struct wrapped_call call = {
        .traced = &traced, .outcome = &outcome, .function = function, .arguments = arguments};
    traced.mark = FRAME_MARK;
    call_init(&traced, thread, (uint16_t)row, function->traits & TRAIT_POLLS, arguments, return_address);
    thread->outer_mark = &traced.mark;
    trace(&call, decoder, next);
    thread->outer_mark = NULL;
    return call.result;
}

/* For the decoder's own file, where the compiler knows its steps and can inline them all. */
#define DEFINE_RUNNER(kind)                                                                            \
    __attribute__((flatten)) int run_##kind(RUNNER_PARAMETERS)                                         \
    {                                                                                                  \
        return run_outermost(arguments, row, return_address, thread, next, function, &kind##_decoder); \
    }

mpi_runner run_transfer, run_probe, run_completion, run_collective;
