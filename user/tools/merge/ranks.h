/*
 * MPI's ranks across archives. In each, one group lists the ranks of all its jobs, with placeholders for
 * those of other nodes; a position in that group is a seat.
 */
#pragma once

#include "format/mpi_names.h"
#include "tools/merge/source.h"

#define NO_JOB UINT32_MAX

struct seat {
    uint64_t location; /* UNDEFINED for a placeholder */
    uint32_t job;      /* NO_JOB for the seat that stands for any unknown rank */
    uint32_t rank;
};

struct seated_job {
    const char *name; /* the launcher's */
    uint32_t size;
};

/* Of one archive. */
struct seating {
    GArray *seats;
    GArray *jobs;
    uint64_t *seat_of_group; /* by location group; UNDEFINED for a process that is no rank */
    bool *is_placeholder;    /* by location group */
};

void seating_read(struct seating *seating, const struct source *source);
void seating_clear(struct seating *seating);

/* The seats of an MPI communicator; NULL for any other, and for MPI_COMM_SELF. */
const uint64_t *comm_seats(const struct source *source, uint64_t comm, uint32_t *size);

/* NULL for a seat that is out of range or has no job. */
const struct seat *seating_at(const struct seating *seating, uint64_t seat);

/* Of all archives. */
struct merged_job {
    char *name;
    uint32_t size;
    uint32_t first_seat;
    bool *is_recorded; /* by rank */
};

GArray *merged_jobs_new(void);

/*
 * Gives the merged job of each of its jobs: the first of that name and size that lacks its ranks, or that
 * is among `continued`, the jobs of the interval next to it.
 */
uint32_t *merged_jobs_admit(GArray *jobs, const struct seating *seating, const uint32_t *continued,
                            uint32_t continued_count);

/* By communicator: a number that is the same in every archive, or 0 where comm_seats() gives NULL. */
uint64_t *comm_identities(const struct source *source, const struct seating *seating, const uint32_t *jobs);

/* Such as "4-7, 12"; NULL when there are none. */
char *merged_job_absent_ranks(const struct merged_job *job);
