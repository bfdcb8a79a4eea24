/* Telling the file that was mapped from whatever has its path now. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "base/file_access.h"
#include "base/units.h"

enum {
    BUILD_ID_MAX = 20
};

/* File times lag the clock by up to a tick. */
#define FILE_TIME_LAG (10 * NS_PER_MS)

struct file_identity {
    uint8_t build_id[BUILD_ID_MAX];
    uint8_t build_id_size; /* 0 when there is none, or a longer one */
    uint64_t inode;
    uint64_t size;
    uint64_t modified_ns;
};

/* As file_reopen_regular(), by path. Inside a sandbox it asks the caller, and `directory` is AT_FDCWD. */
int file_open_regular(int directory, const char *path);

/* Without the build ID. False when the file is not open. */
bool file_identity_by_status(int file, struct file_identity *identity);
/* The build ID is read in a sandbox. When that fails, this is false, and the identity has all the rest. */
bool file_identity_try(int file, struct file_identity *identity, GError **error);
void file_identity_read(int file, struct file_identity *identity);

/* Whether an open file that had this identity has not been rewritten since. */
bool file_identity_holds(const struct file_identity *identity, int file);

/* By build ID where `expected` has one; otherwise by inode, size and modification time. */
bool file_identity_matches(const struct file_identity *expected, const struct file_identity *found);

/* Also by size and modification time. Builds that differ only in their symbols' names share a build ID. */
bool file_identity_is_same(const struct file_identity *expected, const struct file_identity *found);

/* Whether the path still leads to this very file, by its status alone. */
bool file_identity_is_at(const struct file_identity *identity, const char *path);

uint64_t file_time_ns(struct timespec time);
