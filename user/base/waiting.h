/* Work that a thread must keep up while it waits for something slow. */
#pragma once

/* For this thread only. NULL ends it. */
void waiting_set_chore(void (*chore)(void *context), void *context);

/* Call before each sleep. Does this thread's chore, and returns how much of `wanted_ms` it may then sleep. */
int waiting_do_chore(int wanted_ms);
