/*
 * A job's folder holds one output folder, a part, for each recorder. Every part has a file of NAME=VALUE
 * lines that says what the whole job is, so any one of them can tell which others are missing.
 */
#pragma once

#include "base/job.h"

#define MANIFEST_FILE "job"

/* The lines that a part begins with, and the one that is added for each of its ranks. */
char *manifest_heading(const struct launcher_job *job);
char *manifest_rank_line(unsigned rank);

bool manifest_lists_rank(const char *part, unsigned rank);

/* The paths of its parts, sorted. Empty for any other folder. */
GStrv job_list_parts(const char *folder);

/* What those parts expect and lack: each "node n3" that the launcher named, and "ranks 4-7, 9". */
GStrv job_find_missing(char *const *parts);
