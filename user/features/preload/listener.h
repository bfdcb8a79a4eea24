/* The socket through which threads hand over their memory. Anyone may connect, so the caller judges each. */
#pragma once

#include <glib.h>

#include "format/preload.h"

struct preload_listener;

/* A connection wakes the epoll descriptor `poller`. NULL on failure. */
struct preload_listener *preload_listener_new(const char *name, int poller, GError **error);
void preload_listener_free(struct preload_listener *listener);

struct preload_judge {
    /* Pids are those that we see. */
    bool (*is_recorded)(void *context, uint32_t pid);
    /* True when it takes the memory over. */
    bool (*adopt)(void *context, uint32_t pid, struct preload_memory *memory);
    /* A recorded process sent what cannot be used. */
    void (*refused)(void *context);
    void *context;
};

/* The judge knows all tasks that began before `limit`. Those that came later are shown to it again. */
void preload_listener_serve(struct preload_listener *listener, uint64_t limit,
                            const struct preload_judge *judge);

/* Tells its thread to stop writing. */
void preload_memory_release(struct preload_memory *memory);
