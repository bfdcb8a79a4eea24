/*
 * Merging as a tree, by the tasks of a launcher. Each merges its share; of every group of tasks, the last
 * to finish goes on with their results. They meet only in the output folder, and none ever waits.
 */
#pragma once

#include "base/job.h"
#include "tools/merge/merge.h"

/* With `takes_all`, the inputs are this task's alone. Says what it has done, or why not. */
bool merge_in_parallel(const struct launcher_job *job, const struct inputs *inputs, bool takes_all,
                       const char *output);
