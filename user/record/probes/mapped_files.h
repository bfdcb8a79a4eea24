/* The files of running processes, which may be in containers. Pids are those that we see. */
#pragma once

#include "base/proc.h"
#include "symbols/elf/identity.h"

/* Both give -1 on failure. */
int mapped_file_open(uint32_t pid, const struct mapping_report *report);
int mapped_file_open_path(uint32_t pid, const char *path);

/* Whether one uprobe serves both. Containers see the inode that they share on devices of their own. */
bool mapped_file_is_same(const struct file_identity *one, const struct file_identity *other);
/* Likewise, with an open file as it is now. */
bool mapped_file_is_open_as(const struct file_identity *identity, int file);
