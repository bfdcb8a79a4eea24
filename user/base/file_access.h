/* Opening files whose paths a user chose, and files that only their owner may read. */
#pragma once

#include <sys/types.h>

/* Where an open file is now, without symbolic links, for g_free(). NULL when that is not known, as for -1. */
char *file_path_of(int file);

/*
 * Opens for reading what `path_descriptor` (O_PATH) leads to, and closes that. Only a regular file: it never
 * opens a device, nor waits on a FIFO or a lease. Tries as the file's owner where root is squashed. Passes -1
 * through.
 */
int file_reopen_regular(int path_descriptor);

/*
 * An O_PATH descriptor. `resolve` has the flags of openat2(). Where root is squashed, a folder on the way is
 * entered as its owner.
 */
int file_find(int directory, const char *path, unsigned resolve);

/*
 * A regular file, opened for reading with that user's rights alone; with our own where we cannot take on
 * another's. Nothing under /proc or /sys, which would answer as they do to us. -1 with errno.
 */
int file_open_as(uid_t user, const char *path);
