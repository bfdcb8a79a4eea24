/* Work that a thread must keep up while it waits for something slow. */
#pragma once

#include <stdbool.h>

/* For this thread only; NULL ends it. The chore returns false when more waiting would lose records. */
void waiting_set_chore(bool (*chore)(void *context), void *context);

/* Call before each sleep. Does this thread's chore, if it has one, and returns what that did. */
bool waiting_do_chore(void);
/* How much of `wanted_ms` this thread may sleep before its next chore. */
int waiting_interval(int wanted_ms);
