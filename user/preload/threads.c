#include "preload/threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    RETRY_AFTER_CALLS = 255
};

_Atomic uint64_t calls_without_ring;
_Thread_local struct calling_thread *present_thread;
static _Thread_local unsigned calls_until_retry __attribute__((tls_model("initial-exec")));
static pthread_key_t key;

/* The recorder takes the rest from its own mapping. */
static void end_thread(void *state)
{
    struct calling_thread *thread = state;
    present_thread = NULL;
    ring_close(&thread->ring);
    call_paths_free(thread->paths);
    free(thread->handles.bytes);
    free(thread->statuses.bytes);
    free(thread);
}

/* The child shares the ring's memory, and must not write there. */
static void leave_to_parent(void)
{
    settings.is_active = false;
}

static void prepare_process(void)
{
    clock_prepare();
    if (pthread_key_create(&key, end_thread) != 0 || pthread_atfork(NULL, NULL, leave_to_parent) != 0)
        settings.is_active = false;
}

struct calling_thread *thread_start(const void *library_address)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (calls_until_retry) {
        calls_until_retry--;
        calls_without_ring++;
        return NULL;
    }
    pthread_once(&once, prepare_process);
    struct calling_thread *thread = settings.is_active ? calloc(1, sizeof *thread) : NULL;
    if (!thread || !ring_open(&thread->ring, library_address)) {
        free(thread);
        calls_until_retry = RETRY_AFTER_CALLS;
        calls_without_ring++;
        return NULL;
    }
    thread->paths = settings.flags & PRELOAD_CALL_PATHS ? call_paths_new() : NULL;
    thread->error_number = &errno;
    pthread_setspecific(key, thread);
    return present_thread = thread;
}

void *scratch_reserve(struct scratch *scratch, size_t size)
{
    if (size > scratch->size) {
        free(scratch->bytes);
        scratch->bytes = malloc(2 * size);
        scratch->size = scratch->bytes ? 2 * size : 0;
    }
    return scratch->bytes;
}
