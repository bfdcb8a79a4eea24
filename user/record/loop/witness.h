/*
 * An idle process in our process group. The kernel does not say whether a signal was sent to us or to the
 * group, and in the latter case the command already has it. The witness knows, because it then has it too.
 */
#pragma once

#include <stdbool.h>

/* With our signals blocked, and before any thread exists. Closing the descriptor ends it. -1 when there is
 * none. */
int witness_start(void);

/* For a signal that we have just read. If so, it also takes the copies that came meanwhile. */
bool witness_also_received(int witness, int signal_number);
