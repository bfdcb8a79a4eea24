/*
 * A thread with a table of descriptors to itself. No child that another thread forks gets a copy of what it
 * opens, so what it closes is released at once.
 */
#pragma once

#include <stddef.h>

struct private_thread;

/* Of the descriptors that are open now, it keeps the standard ones and these. NULL with errno. */
struct private_thread *private_thread_new(const int *kept, size_t count);
void private_thread_free(struct private_thread *thread);

/* Waits for the job, and takes over its errno. For any thread. */
void private_thread_run(struct private_thread *thread, void (*job)(void *argument), void *argument);
