#include "preload/mpi/call.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "preload/mpi/runner.h"
#include "preload/nesting.h"
#include "preload/symbols.h"

enum {
    NAME_BYTES_MAX = 64,
    SOME_ERROR = 13, /* in every ABI */
};

static const struct call_decoder only_timed;
static const struct call_decoder *const decoders[ACTIONS] = {
    [ACTION_TIMED] = &only_timed,
    [ACTION_INIT] = &init_decoder,
    [ACTION_TRANSFER] = &transfer_decoder,
    [ACTION_COLLECTIVE] = &collective_decoder,
    [ACTION_START] = &start_decoder,
    [ACTION_COMPLETE] = &completion_decoder,
    [ACTION_PROBE] = &probe_decoder,
    [ACTION_CANCEL] = &cancel_decoder,
    [ACTION_FREE_REQUEST] = &free_request_decoder,
    [ACTION_MAKE_COMM] = &make_comm_decoder,
    [ACTION_FREE_COMM] = &free_comm_decoder,
    [ACTION_FINALIZE] = &finalize_decoder,
    [ACTION_INIT_SESSION] = &init_session_decoder,
    [ACTION_FINALIZE_SESSION] = &finalize_session_decoder,
    [ACTION_PARTITION] = &transfer_decoder,
    [ACTION_NEIGHBOURS] = &neighbours_decoder,
    [ACTION_JOIN_GROUPS] = &make_comm_decoder,
    [ACTION_MAKE_WINDOW] = &make_window_decoder,
    [ACTION_FREE_WINDOW] = &free_window_decoder,
    [ACTION_ACCESS] = &access_decoder,
    [ACTION_FENCE] = &fence_decoder,
    [ACTION_SYNCHRONIZE] = &synchronize_decoder,
    [ACTION_OPEN_FILE] = &open_file_decoder,
    [ACTION_CLOSE_FILE] = &close_file_decoder,
    [ACTION_USE_FILE] = &use_file_decoder,
    [ACTION_JOIN_ON_FILE] = &join_on_file_decoder,
    [ACTION_NOTIFY] = &notify_decoder,
};

static mpi_runner *const own_runners[ACTIONS] = {
    [ACTION_TRANSFER] = run_transfer,
    [ACTION_COLLECTIVE] = run_collective,
    [ACTION_COMPLETE] = run_completion,
    [ACTION_PROBE] = run_probe,
};

static mpi_entry *_Atomic next_entries[2 * MPI_WRAPPED_ROWS];
static struct mpi_function functions[MPI_WRAPPED_ROWS];
static const void *library_address;
static mpi_runner *runners[MPI_WRAPPED_ROWS];

pthread_mutex_t decoders_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic bool has_threads;

void mpi_call_expect_threads(void)
{
    has_threads = true;
}

static int run_any(RUNNER_PARAMETERS)
{
    return run_outermost(arguments, row, return_address, thread, next, function, decoders[function->action]);
}

static void prepare_process(void)
{
    symbols_clear_hollow_references();
    settings_read();
    if (!settings.is_active)
        return;
    library_address = abi_detect();
    for (unsigned i = 0; i < MPI_WRAPPED_ROWS; i++) {
        functions[i] = mpi_function_of(&mpi_function_rows[i]);
        if (!abi.handle_bytes && functions[i].action != ACTION_INIT)
            functions[i] = (struct mpi_function){.action = ACTION_TIMED};
        mpi_runner *own = own_runners[functions[i].action];
        runners[i] = own ? own : run_any;
    }
}

/* NULL when the program has asked for a function that none of its libraries has. */
static mpi_entry *find_next(unsigned symbol)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int error_number = errno;
    char name[NAME_BYTES_MAX];
    snprintf(name, sizeof name, "P%s", mpi_function_rows[symbol / 2].name);
    mpi_entry *next = symbols_find_next(name + 1 - symbol % 2);
    if (next)
        pthread_once(&once, prepare_process);
    else
        dprintf(STDERR_FILENO,
                "bpftrace-otf2: the program has called %s, which none of its libraries has.\n"
                "  Record it with --instrument uprobes, or without --mpi.\n",
                name + 1);
    errno = error_number;
    next_entries[symbol] = next;
    return next;
}

/* Libraries call themselves. A call that longjmp has left may keep its mark for long. */
static inline bool is_nested(struct calling_thread *thread, const word *frame, const void *return_address)
{
    const struct traced_call *outer = as_pointer((word)thread->outer_mark);
    return outer && (word)frame < (word)outer && *thread->outer_mark == FRAME_MARK &&
           nesting_holds(thread, outer, outer->return_address, return_address);
}

static struct calling_thread *start_thread(void)
{
    int error_number = errno;
    struct calling_thread *thread = thread_start(library_address);
    errno = error_number;
    return thread;
}

__attribute__((used)) _Unwind_Reason_Code leave_by_exception(__attribute__((unused)) int version,
                                                             _Unwind_Action actions)
{
    struct calling_thread *thread = present_thread;
    if (!(actions & _UA_CLEANUP_PHASE) || !thread || !thread->outer_mark)
        return _URC_CONTINUE_UNWIND;
    struct traced_call *call = as_pointer((word)thread->outer_mark);
    thread->outer_mark = NULL;
    /* A cancelled thread's call stays unfinished. */
    if (!(actions & _UA_FORCE_UNWIND) && settings.is_active) {
        call_end(call);
        call_finish(call, &(struct preload_call){.result = SOME_ERROR});
    }
    return _URC_CONTINUE_UNWIND;
}

static inline int run(word *arguments, unsigned row, const void *return_address,
                      struct calling_thread *thread, mpi_entry *next)
{
    return runners[row](arguments, row, return_address, thread, next, &functions[row]);
}

RARE static int call_unusually(word *arguments, unsigned symbol, const void *return_address, mpi_entry *next)
{
    if (!next && !(next = find_next(symbol)))
        return SOME_ERROR;
    struct calling_thread *thread = present_thread;
    if (!atomic_load_explicit(&settings.is_active, memory_order_relaxed) ||
        (thread ? is_nested(thread, arguments, return_address) : !(thread = start_thread())))
        return invoke(next, arguments);
    return run(arguments, symbol / 2, return_address, thread, next);
}

int mpi_call(word arguments[MPI_WORDS], unsigned symbol, const void *return_address)
{
    mpi_entry *next = atomic_load_explicit(&next_entries[symbol], memory_order_acquire);
    struct calling_thread *thread = present_thread;
    if (next && thread && !thread->outer_mark &&
        atomic_load_explicit(&settings.is_active, memory_order_relaxed))
        return run(arguments, symbol / 2, return_address, thread, next);
    return call_unusually(arguments, symbol, return_address, next);
}
