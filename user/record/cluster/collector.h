/* The recorders of a job: one for all ranks of a node, or one for a single rank. */
#pragma once

#include "base/job.h"
#include "record/config.h"

/* What one task knows. */
struct launcher_task {
    const struct record_config *config;
    struct launcher_job job;
    char *job_path;
};

/* Serves the listener in a process that is no child of ours, and outside the process group that the launcher
 * kills. It keeps none of our descriptors but standard error. Before any thread exists. */
void collector_start(const struct launcher_task *task, int listener);

/* Records our own command, as without a launcher. `killed_by` is the signal that ended it, or 0. */
int record_own_part(const struct launcher_task *task, int *killed_by);
