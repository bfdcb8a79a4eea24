/* With whose rights the files to be probed are opened, and what a sandbox that reads one may see. */
#pragma once

#include "record/config.h"
#include "sandbox/sandbox.h"

/* Takes note of -u, -U, --for-user and --dwarf. Call it before other threads use this module. */
void binary_access_configure(const struct record_config *config);

/*
 * A regular file that our own command line or environment leads to. Where a file server refuses root, as its
 * owner or as the recorded user. -1 with errno.
 */
int binary_access_open(const char *path);

/* A regular file that a binary names, as it does its libraries. --for-user's user must be able to read it. */
int binary_access_open_named(const char *path);

/*
 * Whether bytes of the file may be written to `memory`, which was opened in the folder `process` of /proc. A
 * process that mapped a user's file may since have become a set-user-ID program.
 */
bool binary_access_may_patch(int process, int memory, int file);

/* Without symbolic links, or NULL. */
char *binary_access_resolve(const char *path);

/*
 * Runs a job on the binary, as sandbox_run() does; `request` may be NULL. The job may open only files that
 * belong to the binary's owner or to root.
 */
GBytes *binary_access_run(const struct sandbox_job *job, int file, const char *path, GBytes *request,
                          const struct sandbox_limits *limits, GError **error);
