/*
 * MPI's ranks across archives. In each, one group lists the ranks of all its jobs, with placeholders for
 * those of other nodes; a position in that group is a global rank.
 */
#pragma once

#include "format/mpi_names.h"
#include "tools/merge/source.h"

#define NO_JOB UINT32_MAX

struct global_rank {
    uint64_t location; /* UNDEFINED for a placeholder */
    uint32_t job;      /* NO_JOB for the global rank that stands for any unknown rank */
    uint32_t rank;
};

struct ranked_job {
    const char *name; /* the launcher's */
    uint32_t size;
};

/* Of one archive. */
struct rank_list {
    GArray *global_ranks;
    GArray *jobs;
    uint64_t *global_rank_of_group; /* by location group; UNDEFINED for a process that is no rank */
    bool *is_placeholder;           /* by location group */
};

void rank_list_read(struct rank_list *rank_list, const struct merge_source *source);
void rank_list_clear(struct rank_list *rank_list);

/* The groups of an MPI communicator. An intercommunicator has two; MPI_COMM_SELF and any other have none. */
struct comm_sides {
    unsigned count;
    uint32_t sizes[2];
    const uint64_t *global_ranks[2];
};

struct comm_sides comm_sides_of(const struct merge_source *source, uint64_t comm);

/* NULL for a global rank that is out of range or has no job. */
const struct global_rank *rank_list_at(const struct rank_list *rank_list, uint64_t global_rank);

/* Of all archives. */
struct merged_job {
    char *name;
    uint32_t size;
    uint32_t first_global_rank;
    bool *is_recorded; /* by rank */
};

GArray *merged_jobs_new(void);

/*
 * Gives the merged job of each of its jobs: the first of that name and size that lacks its ranks, or that
 * is among `continued`, the jobs of the interval next to it.
 */
uint32_t *merged_jobs_admit(GArray *jobs, const struct rank_list *rank_list, const uint32_t *continued,
                            uint32_t continued_count);

/* By communicator: a number that is the same in every archive, or 0 for one without sides. */
uint64_t *comm_identities(const struct merge_source *source, const struct rank_list *rank_list,
                          const uint32_t *jobs);

/* Such as "4-7, 12"; NULL when there are none. */
char *merged_job_absent_ranks(const struct merged_job *job);
