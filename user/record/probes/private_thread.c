#include "record/probes/private_thread.h"

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <unistd.h>

struct private_thread {
    GThread *thread;
    GMutex turn; /* of the caller */
    GAsyncQueue *requests;
    GAsyncQueue *replies;
};

struct thread_request {
    void (*job)(void *argument); /* NULL ends the thread */
    void *argument;
    int error_number;
};

static void *serve(void *pointer)
{
    struct private_thread *thread = pointer;
    for (bool goes_on = true; goes_on;) {
        struct thread_request *request = g_async_queue_pop(thread->requests);
        goes_on = request->job;
        errno = 0;
        if (goes_on)
            request->job(request->argument);
        request->error_number = errno;
        g_async_queue_push(thread->replies, request);
    }
    return NULL;
}

void private_thread_run(struct private_thread *thread, void (*job)(void *argument), void *argument)
{
    struct thread_request request = {job, argument, 0};
    g_mutex_lock(&thread->turn);
    g_async_queue_push(thread->requests, &request);
    g_async_queue_pop(thread->replies);
    g_mutex_unlock(&thread->turn);
    errno = request.error_number;
}

struct parting {
    const int *kept;
    size_t count;
};

static void close_the_rest(void *pointer)
{
    const struct parting *parting = pointer;
    for (unsigned first = STDERR_FILENO + 1, next = 0; next != ~0U; first = next + 1) {
        next = ~0U;
        for (size_t i = 0; i < parting->count; i++)
            if ((unsigned)parting->kept[i] >= first)
                next = MIN(next, (unsigned)parting->kept[i]);
        if (next > first && close_range(first, next - 1, CLOSE_RANGE_UNSHARE) != 0)
            return;
    }
}

struct private_thread *private_thread_new(const int *kept, size_t count)
{
    struct private_thread *thread = g_new(struct private_thread, 1);
    *thread = (struct private_thread){.requests = g_async_queue_new(), .replies = g_async_queue_new()};
    g_mutex_init(&thread->turn);
    thread->thread = g_thread_try_new("probe-events", serve, thread, NULL);
    errno = EAGAIN;
    if (thread->thread)
        private_thread_run(thread, close_the_rest, &(struct parting){kept, count});
    int failure = errno;
    if (failure)
        g_clear_pointer(&thread, private_thread_free);
    errno = failure;
    return thread;
}

void private_thread_free(struct private_thread *thread)
{
    if (thread->thread) {
        private_thread_run(thread, NULL, NULL);
        g_thread_join(thread->thread);
    }
    g_async_queue_unref(thread->requests);
    g_async_queue_unref(thread->replies);
    g_mutex_clear(&thread->turn);
    g_free(thread);
}
