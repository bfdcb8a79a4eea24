/* Running a job on one file, with no more rights than whoever wrote that file. */
#pragma once

#include "sandbox/sandbox.h"

/* A file's owner together with its file system: a user's own image or FUSE mount may name any owner. */
uint64_t parse_author_of(int file);

/*
 * For sandbox_open(): a regular file that everybody may read, or that has the owner and the file system of
 * `file`. Otherwise -1. `file` may be -1.
 */
int parse_open_related(int file, const char *path);

/* The job gets `file` as its only one, and may ask for related ones by path. As sandbox_run() otherwise. */
GBytes *parse_file(const struct sandbox_job *job, int file, const void *request, size_t request_size,
                   const struct sandbox_limits *limits, GError **error);
