/* With whose rights the files to be probed are opened. */
#pragma once

#include "sources/config.h"

/* Call before the others, and before any thread uses them. */
void file_access_configure(const struct record_config *config);

/* A regular file that our own command line or environment leads to. -1 with errno. */
int file_access_open(const char *path);

/* A regular file that a binary names, as it does its libraries. --for-user's user must be able to read it. */
int file_access_open_named(const char *path);
