#include "preload/mpi/call.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <unwind.h>

#include "format/mpi_functions.h"
#include "preload/nesting.h"
#include "preload/symbols.h"

#define FRAME_MARK UINT64_C(0x6f7466326d61726b)

enum {
    NAME_BYTES_MAX = 64,
    SOME_ERROR = 13, /* in every ABI */
};

typedef int mpi_entry(word, word, word, word, word, word, word, word, word, word, word, word, word);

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

static mpi_entry *_Atomic next_entries[2 * MPI_WRAPPED_ROWS];
static struct mpi_function functions[MPI_WRAPPED_ROWS];
static const void *library_address;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool has_threads;

void mpi_call_expect_threads(void)
{
    has_threads = true;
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

static inline int invoke(mpi_entry *entry, const word *a)
{
    return entry(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

static inline void run_step(void (*step)(struct wrapped_call *), struct wrapped_call *call)
{
    if (!step)
        return;
    bool locks = atomic_load_explicit(&has_threads, memory_order_relaxed);
    if (locks)
        pthread_mutex_lock(&lock);
    step(call);
    if (locks)
        pthread_mutex_unlock(&lock);
}

/* Libraries call themselves. A call that longjmp has left may keep its mark for long. */
static inline bool is_nested(struct calling_thread *thread, const word *frame, const void *return_address)
{
    const struct wrapped_call *outer = as_pointer((word)thread->outer_mark);
    return outer && (word)frame < (word)outer && *thread->outer_mark == FRAME_MARK &&
           nesting_holds(thread, outer, outer->traced.return_address, return_address);
}

/* Another thread may free the communicator while the call is under way. */
static void hold_comm(struct wrapped_call *call)
{
    call->held = comm_retain(comm_find(HANDLE_COMM, handle_argument(call, AT_COMM)));
}

static void release_comm(struct wrapped_call *call)
{
    comm_release(call->held);
}

static inline bool has_found_nothing(const struct wrapped_call *call)
{
    const int *answer = as_pointer(argument(call, has(call, AT_FLAG) ? AT_FLAG : AT_LIST_LENGTH));
    return *answer == 0;
}

static inline void trace(struct wrapped_call *call, mpi_entry *next)
{
    const struct call_decoder *decoder = decoders[call->function->action];
    struct traced_call *traced = &call->traced;
    int *error_number = &errno;
    int saved = *error_number;
    call_begin(traced);
    call->known_up_to = atomic_load_explicit(&handles_latest, memory_order_relaxed);
    if (decoder->prepare)
        decoder->prepare(call);
    call->held = NULL;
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
        call->outcome = (struct preload_call){.result = call->result};
        run_step(call->result == 0 ? decoder->succeeded : decoder->failed, call);
        call_finish(traced, &call->outcome);
    }
    if (call->held)
        run_step(release_comm, call);
    *error_number = saved;
}

static struct calling_thread *start_thread(void)
{
    int error_number = errno;
    struct calling_thread *thread = thread_start(library_address);
    errno = error_number;
    return thread;
}

/*
 * The unwinder calls this as an exception passes run_outermost(). A cleanup attribute would not do: it goes
 * on with our own copy of the unwinder, which cannot take over from the program's.
 */
__attribute__((used)) static _Unwind_Reason_Code leave_by_exception(__attribute__((unused)) int version,
                                                                    _Unwind_Action actions)
{
    struct calling_thread *thread = present_thread;
    if (!(actions & _UA_CLEANUP_PHASE) || !thread || !thread->outer_mark)
        return _URC_CONTINUE_UNWIND;
    struct wrapped_call *call = as_pointer((word)thread->outer_mark);
    thread->outer_mark = NULL;
    /* A cancelled thread's call stays unfinished. */
    if (!(actions & _UA_FORCE_UNWIND) && settings.is_active) {
        call_end(&call->traced);
        call_finish(&call->traced, &(struct preload_call){.result = SOME_ERROR});
    }
    return _URC_CONTINUE_UNWIND;
}

__attribute__((noinline)) static int run_outermost(word *arguments, unsigned symbol,
                                                   const void *return_address, struct calling_thread *thread,
                                                   mpi_entry *next)
{
    /* The number says that the address is relative, in four bytes. */
    __asm__(".cfi_personality 0x1b, leave_by_exception");
    struct wrapped_call call;
    call.mark = FRAME_MARK;
    call.function = &functions[symbol / 2];
    call.arguments = arguments;
    call.statuses = NULL;
    call_init(&call.traced, thread, (uint16_t)(symbol / 2), call.function->traits & TRAIT_POLLS, arguments,
              return_address);
    thread->outer_mark = &call.mark;
    trace(&call, next);
    thread->outer_mark = NULL;
    return call.result;
}

int mpi_call(word arguments[MPI_WORDS], unsigned symbol, const void *return_address)
{
    mpi_entry *next = atomic_load_explicit(&next_entries[symbol], memory_order_acquire);
    if (!next && !(next = find_next(symbol)))
        return SOME_ERROR;
    struct calling_thread *thread = present_thread;
    if (!atomic_load_explicit(&settings.is_active, memory_order_relaxed) ||
        (thread ? is_nested(thread, arguments, return_address) : !(thread = start_thread())))
        return invoke(next, arguments);
    return run_outermost(arguments, symbol, return_address, thread, next);
}
