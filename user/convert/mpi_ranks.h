/*
 * Who is which rank of which MPI job, and the communicators between them. One list holds the ranks of all
 * jobs, recorded or not; a position in it is a global rank.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "convert/catalog.h"
#include "format/mpi_names.h"

struct timeline_process;

enum {
    THREADS_COMM,
    FIRST_MPI_COMM
};

static inline OTF2_CommRef comm_reference(uint32_t comm)
{
    return comm == NO_REFERENCE ? OTF2_UNDEFINED_COMM : FIRST_MPI_COMM + comm;
}

static inline uint32_t mpi_comm_attribute(struct catalog *catalog)
{
    return catalog_attribute(catalog, COMM_ATTRIBUTE, "of the call", OTF2_TYPE_COMM);
}

struct mpi_job {
    uint32_t name; /* a string */
    uint32_t launcher;
    uint32_t size;
    uint32_t first_global_rank;
};

struct mpi_global_rank {
    struct timeline_process *process; /* NULL for a rank that was not recorded */
    uint32_t job;
    uint32_t rank;
    bool saw_init; /* otherwise it may have received before the recording */
};

struct mpi_comm {
    uint64_t identity;
    uint32_t job;
    uint32_t size;
    uint32_t maker;
    uint32_t parent;     /* an earlier one, or NO_REFERENCE */
    GHashTable *members; /* global ranks plus one, by rank; made when first needed */
    uint32_t first_side; /* of an intercommunicator, whose ranks count through both groups; otherwise 0 */
    bool is_in_world_order;
    uint32_t window; /* with MAKER_WINDOW: its number among those */
};

struct mpi_ranks {
    GArray *jobs;
    GArray *global_ranks;
    GArray *comms;
    struct pair_map comm_index;
    struct pair_map last_jobs;
    uint32_t window_count;
};

void mpi_ranks_init(struct mpi_ranks *ranks);
void mpi_ranks_clear(struct mpi_ranks *ranks);

/* In the latest such job, or in a new one if that has the rank already. NO_REFERENCE when global ranks run
 * out. */
uint32_t mpi_ranks_add(struct mpi_ranks *ranks, struct timeline_process *process, struct mpi_job job,
                       uint32_t rank);

/* Whether such a job is known; and then, whether it has that rank already. */
bool mpi_ranks_have_job(const struct mpi_ranks *ranks, struct mpi_job job, uint32_t rank, bool *is_taken);

/* What a member says of another, which may not be recorded here. */
void mpi_ranks_learn_member(struct mpi_ranks *ranks, uint32_t number, uint32_t rank, uint32_t world_rank);

/* The communicator in which the global rank has that rank. NO_REFERENCE when that contradicts what is known.
 */
uint32_t mpi_ranks_join(struct mpi_ranks *ranks, uint32_t global_rank, struct mpi_comm comm, uint32_t rank);

/* NO_REFERENCE unless a member has joined it. */
uint32_t mpi_ranks_find_comm(const struct mpi_ranks *ranks, uint32_t job, uint64_t identity);

/* The member's global rank, or NO_REFERENCE when it is not known. Not for MPI_COMM_SELF. */
uint32_t mpi_ranks_member(const struct mpi_ranks *ranks, uint32_t number, uint32_t rank);

bool mpi_ranks_have_unknown_member(const struct mpi_ranks *ranks);

static inline struct mpi_global_rank *mpi_global_rank_at(const struct mpi_ranks *ranks, uint32_t global_rank)
{
    return &g_array_index(ranks->global_ranks, struct mpi_global_rank, global_rank);
}

static inline struct mpi_comm *mpi_comm_at(const struct mpi_ranks *ranks, uint32_t comm)
{
    return &g_array_index(ranks->comms, struct mpi_comm, comm);
}

static inline struct mpi_job *mpi_job_at(const struct mpi_ranks *ranks, uint32_t job)
{
    return &g_array_index(ranks->jobs, struct mpi_job, job);
}
