/* Turns a crash or an endless loop of libotf2 on a damaged file into a message and EXIT_FAILED. */
#pragma once

#include <otf2/otf2.h>
#include <stdbool.h>

enum {
    GUARD_BATCH = 1 << 12 /* records to read between two calls of guard_renew() */
};

/* Also silences libotf2's own messages. A second call changes the file that is blamed. */
void guard_begin(const char *path);

/* Grants a few more seconds of CPU time. Waiting for a slow disk costs none. */
void guard_renew(void);

/* Reads and closes the file, within the guard. False unless it held just the `expected` definitions. */
bool guard_read_definitions(OTF2_Reader *reader, OTF2_GlobalDefReader *file, uint64_t expected);

void guard_end(void);
