/* Running a job on one file, with no more rights than whoever wrote that file. */
#pragma once

#include "sandbox/sandbox.h"

/* A file's owner together with its file system: a user's own image or FUSE mount may name any owner. */
uint64_t parse_author_of(int file);

/* Whether it begins as an ELF file does, and is no core dump, which holds whatever was in memory. */
bool parse_may_describe_code(int file);

/*
 * For sandbox_open(): an ELF file that has the author of `file`, or that is root's and that everybody may
 * read. Anybody else's could take the sandbox over, and ask for that author's private files. Otherwise -1.
 */
int parse_open_related(int file, const char *path);

/* As sandbox_run(), for a job that gets `file` and no other. */
GBytes *parse_file(const struct sandbox_job *job, int file, const void *request, size_t request_size,
                   const struct sandbox_limits *limits, GError **error);
/* Likewise, but the job may ask for related files by path. */
GBytes *parse_file_with_related(const struct sandbox_job *job, int file, const void *request,
                                size_t request_size, const struct sandbox_limits *limits, GError **error);
