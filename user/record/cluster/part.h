/* One recorder's folder within that of the job, which all nodes may share. */
#pragma once

#include "base/job.h"
#include "base/message.h"
#include "record/output/folder.h"

struct part {
    const struct launcher_job *job;
    const char *job_path;
    enum verbosity verbosity; /* as it was asked for */

    struct folder job_folder;
    struct account owner;
    int folder; /* both -1 until it is created */
    int manifest;
    GString *manifest_text;
    bool has_first_rank;
};

/* From here on only the part of rank 0 prints more than warnings, unless -v is given. */
void part_init(struct part *part, const struct launcher_job *job, const char *job_path,
               bool may_get_first_rank);

/* Named after the node, if it is to stand for all of it and is the first to; else also after our rank. */
bool part_create(struct part *part, bool whole_node, const struct account *owner, struct folder *folder,
                 GError **error);
void part_add_rank(struct part *part, unsigned rank);

/* After its folder was removed and made again: puts back what tells which job and ranks it has. */
void part_move_to(struct part *part, const struct folder *folder);

/* Before its folder is discarded. */
void part_abandon(struct part *part);

/* `archived` if its archive is written. Leaves no trace of a job that has no parts. */
void part_close(struct part *part, bool archived);
