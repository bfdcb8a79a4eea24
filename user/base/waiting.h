/* Work that a thread must keep up while it waits for something slow. */
#pragma once

/* For this thread only; NULL ends it. */
void waiting_set_chore(void (*chore)(void *context), void *context);

/* Call before each sleep, and in a long loop. Does this thread's chore, at most once a millisecond. */
void waiting_do_chore(void);
/* How much of `wanted_ms` this thread may sleep before its next chore. */
int waiting_interval(int wanted_ms);
