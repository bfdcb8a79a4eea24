/* A folder and all below it. Symbolic links are never followed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void tree_remove(const char *path);

/* Lets the disk work while we do, so that tree_sync() has less to wait for. */
void file_start_sync(const char *path);

/* Waits until its files would survive a power cut, and adds up their sizes. False with errno. */
bool tree_sync(const char *path, uint64_t *size);
