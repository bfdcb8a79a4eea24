#include "convert/mpi_ranks.h"

#include "mpi_records.h"

/* Each costs two files in the archive. */
enum {
    GLOBAL_RANKS_MAX = 1 << 17
};

static void clear_comm(void *comm)
{
    g_clear_pointer(&((struct mpi_comm *)comm)->members, g_hash_table_unref);
}

void mpi_ranks_init(struct mpi_ranks *ranks)
{
    *ranks = (struct mpi_ranks){.jobs = g_array_new(FALSE, FALSE, sizeof(struct mpi_job)),
                                .global_ranks = g_array_new(FALSE, FALSE, sizeof(struct mpi_global_rank)),
                                .comms = g_array_new(FALSE, FALSE, sizeof(struct mpi_comm))};
    g_array_set_clear_func(ranks->comms, clear_comm);
}

void mpi_ranks_clear(struct mpi_ranks *ranks)
{
    g_array_unref(ranks->jobs);
    g_array_unref(ranks->global_ranks);
    g_array_unref(ranks->comms);
    pair_map_clear(&ranks->comm_index);
    pair_map_clear(&ranks->last_jobs);
}

/* MPI_COMM_SELF is one for all jobs. */
static uint32_t owner_of(uint32_t job, uint64_t identity)
{
    return identity == COMM_SELF ? 0 : job;
}

uint32_t mpi_ranks_find_comm(const struct mpi_ranks *ranks, uint32_t job, uint64_t identity)
{
    return pair_map_find(&ranks->comm_index, identity, owner_of(job, identity)) - 1;
}

static uint32_t claim_comm(struct mpi_ranks *ranks, struct mpi_comm comm)
{
    uint32_t *slot = pair_map_claim(&ranks->comm_index, comm.identity, owner_of(comm.job, comm.identity));
    if (!*slot) {
        comm.window = comm.maker == MAKER_WINDOW ? ranks->window_count++ : 0;
        *slot = g_array_append_val(ranks->comms, comm)->len;
    }
    return *slot - 1;
}

static uint32_t add_job(struct mpi_ranks *ranks, struct mpi_job job)
{
    uint32_t number = ranks->jobs->len;
    job.first_global_rank = ranks->global_ranks->len;
    g_array_append_val(ranks->jobs, job);
    for (uint32_t rank = 0; rank < job.size; rank++)
        g_array_append_val(ranks->global_ranks, ((struct mpi_global_rank){NULL, number, rank, false}));
    claim_comm(ranks, (struct mpi_comm){COMM_WORLD, number, job.size, MAKER_NONE, .parent = NO_REFERENCE});
    return number;
}

static uint64_t origin_of(struct mpi_job job)
{
    return (uint64_t)job.name << 32 | job.launcher;
}

bool mpi_ranks_have_job(const struct mpi_ranks *ranks, struct mpi_job job, uint32_t rank, bool *is_taken)
{
    uint32_t number = pair_map_find(&ranks->last_jobs, origin_of(job), job.size) - 1;
    *is_taken = number != NO_REFERENCE &&
                mpi_global_rank_at(ranks, mpi_job_at(ranks, number)->first_global_rank + rank)->process;
    return number != NO_REFERENCE;
}

uint32_t mpi_ranks_add(struct mpi_ranks *ranks, struct timeline_process *process, struct mpi_job job,
                       uint32_t rank)
{
    if (rank >= job.size)
        return NO_REFERENCE;
    uint64_t origin = origin_of(job);
    uint32_t number = pair_map_find(&ranks->last_jobs, origin, job.size) - 1;
    if (number == NO_REFERENCE ||
        mpi_global_rank_at(ranks, mpi_job_at(ranks, number)->first_global_rank + rank)->process) {
        if (job.size > GLOBAL_RANKS_MAX - ranks->global_ranks->len)
            return NO_REFERENCE;
        number = add_job(ranks, job);
        *pair_map_claim(&ranks->last_jobs, origin, job.size) = number + 1;
    }
    uint32_t global_rank = mpi_job_at(ranks, number)->first_global_rank + rank;
    mpi_global_rank_at(ranks, global_rank)->process = process;
    return global_rank;
}

static uint32_t joined_member(const struct mpi_comm *comm, uint32_t rank)
{
    return GPOINTER_TO_UINT(comm->members ? g_hash_table_lookup(comm->members, GUINT_TO_POINTER(rank))
                                          : NULL) -
           1;
}

static void set_member(struct mpi_comm *comm, uint32_t rank, uint32_t global_rank)
{
    if (joined_member(comm, rank) != NO_REFERENCE)
        return;
    if (!comm->members)
        comm->members = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(comm->members, GUINT_TO_POINTER(rank), GUINT_TO_POINTER(global_rank + 1));
}

void mpi_ranks_learn_member(struct mpi_ranks *ranks, uint32_t number, uint32_t rank, uint32_t world_rank)
{
    struct mpi_comm *comm = mpi_comm_at(ranks, number);
    const struct mpi_job *job = mpi_job_at(ranks, comm->job);
    if (comm->identity >= COMM_FIRST_MADE && rank < comm->size && world_rank < job->size)
        set_member(comm, rank, job->first_global_rank + world_rank);
}

uint32_t mpi_ranks_join(struct mpi_ranks *ranks, uint32_t global_rank, struct mpi_comm comm, uint32_t rank)
{
    comm.job = mpi_global_rank_at(ranks, global_rank)->job;
    if (comm.identity == COMM_UNKNOWN || rank >= comm.size || comm.size > mpi_job_at(ranks, comm.job)->size ||
        comm.first_side >= comm.size ||
        (comm.identity < COMM_FIRST_MADE && (comm.first_side || comm.maker)) ||
        (comm.identity == COMM_SELF && comm.size != 1))
        return NO_REFERENCE;
    uint32_t number = claim_comm(ranks, comm);
    struct mpi_comm *known = mpi_comm_at(ranks, number);
    if (known->size != comm.size || known->first_side != comm.first_side ||
        (known->maker == MAKER_WINDOW) != (comm.maker == MAKER_WINDOW))
        return NO_REFERENCE;
    if (comm.identity < COMM_FIRST_MADE)
        return number;
    known->is_in_world_order |= comm.is_in_world_order;
    set_member(known, rank, global_rank);
    return joined_member(known, rank) == global_rank ? number : NO_REFERENCE;
}

/* A duplicate has its parent's members, so those on other nodes can be known too. */
uint32_t mpi_ranks_member(const struct mpi_ranks *ranks, uint32_t number, uint32_t rank)
{
    for (const struct mpi_comm *comm = mpi_comm_at(ranks, number); rank < comm->size;
         comm = mpi_comm_at(ranks, comm->parent)) {
        if (comm->identity == COMM_WORLD || comm->is_in_world_order)
            return mpi_job_at(ranks, comm->job)->first_global_rank + rank;
        uint32_t global_rank = joined_member(comm, rank);
        bool is_duplicate =
            comm->maker == MAKER_DUP || comm->maker == MAKER_WINDOW || comm->maker == MAKER_FILE;
        if (global_rank != NO_REFERENCE || !is_duplicate || comm->parent == NO_REFERENCE)
            return global_rank;
    }
    return NO_REFERENCE;
}

bool mpi_ranks_have_unknown_member(const struct mpi_ranks *ranks)
{
    for (uint32_t number = 0; number < ranks->comms->len; number++) {
        const struct mpi_comm *comm = mpi_comm_at(ranks, number);
        for (uint32_t rank = 0; comm->identity >= COMM_FIRST_MADE && rank < comm->size; rank++)
            if (mpi_ranks_member(ranks, number, rank) == NO_REFERENCE)
                return true;
    }
    return false;
}
