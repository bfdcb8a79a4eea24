/* The parallel job that a launcher has started us in, as its environment tells. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    JOB_NAME_MAX = 64
};

struct launcher_job {
    char name[JOB_NAME_MAX]; /* the same for all its tasks, and fit for a file name: "slurm-4711.0" */
    unsigned rank;
    unsigned size;
    unsigned local_rank;
    unsigned local_size;
    const char *node;      /* ours, as the launcher calls it */
    const char *node_list; /* Slurm's, such as "n[01-16]"; NULL from other launchers */
};

/* False unless we are one of several tasks of srun, Open MPI's mpirun or hydra. */
bool job_detect(struct launcher_job *job);

/* It differs from task to task. */
bool job_variable_names_rank(const char *variable);
