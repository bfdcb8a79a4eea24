/* Who waits for whom in one collective. */
#include <otf2/otf2.h>

#include "features/mpi/wait_finders.h"
#include "format/mpi_functions.h"

struct collective_waits {
    struct wait_states *states;
    const struct trace_comm *comm;
    const GPtrArray *parts; /* the first to start first */
};

static const struct collective_part *part_at(const struct collective_waits *waits, guint index)
{
    return waits->parts->pdata[index];
}

static uint64_t end_of(const struct collective_waits *waits, const struct collective_part *part)
{
    return mpi_log_call(waits->states->log, part->completed_in)->leave;
}

static void note(const struct collective_waits *waits, enum wait_kind kind,
                 const struct collective_part *part, const struct collective_part *late)
{
    wait_states_note(waits->states, kind, part->comm, part->completed_in, late->posted_in);
}

/* For a part that cannot end without the other. Between hosts it may seem to, as their clocks differ. */
static void must_await(const struct collective_waits *waits, enum wait_kind kind,
                       const struct collective_part *part, const struct collective_part *late)
{
    if (end_of(waits, part) >= late->started ||
        !mpi_log_shares_clock(waits->states->log, part->completed_in, late->posted_in))
        note(waits, kind, part, late);
}

/* Where it is up to the library whom a part waits for, that is the last to start while it was there. */
static void may_await_anyone(const struct collective_waits *waits, enum wait_kind kind,
                             const struct collective_part *part, uint32_t call)
{
    guint low = 0;
    for (guint high = waits->parts->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (part_at(waits, middle)->started < mpi_log_call(waits->states->log, call)->leave)
            low = middle + 1;
        else
            high = middle;
    }
    if (low > 0)
        wait_states_note(waits->states, kind, part->comm, call, part_at(waits, low - 1)->posted_in);
}

static const struct collective_part *find_root(const struct collective_waits *waits)
{
    for (guint i = 0; i < waits->parts->len; i++)
        if (part_at(waits, i)->rank == part_at(waits, i)->root)
            return part_at(waits, i);
    return NULL;
}

/* Across an intercommunicator, the rest of the root's group takes no part, and names no root. */
static bool is_leaf(const struct collective_waits *waits, const struct collective_part *part)
{
    return part->rank != part->root && (part->root >= 0 || !waits->comm->first_side);
}

/* A short message is buffered, so that its sender has left before the other comes. */
static void find_with_root(const struct collective_waits *waits, bool root_sends)
{
    const struct collective_part *root = find_root(waits);
    for (guint i = 0; root && i < waits->parts->len; i++) {
        const struct collective_part *leaf = part_at(waits, i);
        if (!is_leaf(waits, leaf))
            continue;
        const struct collective_part *sender = root_sends ? root : leaf;
        const struct collective_part *receiver = root_sends ? leaf : root;
        must_await(waits, root_sends ? WAIT_LATE_BROADCAST : WAIT_EARLY_REDUCE, receiver, sender);
        if (receiver->started < end_of(waits, sender))
            note(waits, root_sends ? WAIT_EARLY_BROADCAST : WAIT_LATE_REDUCE, sender, receiver);
    }
}

static void find_among_all(const struct collective_waits *waits, enum wait_kind kind)
{
    /* Across an intercommunicator, a rank need not wait for its own group. */
    bool holds_everyone = (kind == WAIT_AT_BARRIER || kind == WAIT_AT_N_BY_N) && !waits->comm->first_side;
    for (guint i = 0; i < waits->parts->len; i++) {
        const struct collective_part *part = part_at(waits, i);
        if (holds_everyone)
            must_await(waits, kind, part, part_at(waits, waits->parts->len - 1));
        else
            may_await_anyone(waits, kind, part, part->completed_in);
        /* Libraries do much of a split or non-blocking transfer in the call that begins it. */
        if (part->object == COLLECTIVE_ON_FILE && part->posted_in != part->completed_in)
            may_await_anyone(waits, kind, part, part->posted_in);
    }
}

/* WAIT_KIND_COUNT for none. */
static enum wait_kind kind_of_operation(int operation)
{
    switch (operation) {
    case OTF2_COLLECTIVE_OP_BARRIER:
        return WAIT_AT_BARRIER;
    case OTF2_COLLECTIVE_OP_ALLGATHER:
    case OTF2_COLLECTIVE_OP_ALLGATHERV:
    case OTF2_COLLECTIVE_OP_ALLTOALL:
    case OTF2_COLLECTIVE_OP_ALLTOALLV:
    case OTF2_COLLECTIVE_OP_ALLTOALLW:
    case OTF2_COLLECTIVE_OP_ALLREDUCE:
    case OTF2_COLLECTIVE_OP_REDUCE_SCATTER:
    case OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK:
        return WAIT_AT_N_BY_N;
    case OTF2_COLLECTIVE_OP_BCAST:
    case OTF2_COLLECTIVE_OP_SCATTER:
    case OTF2_COLLECTIVE_OP_SCATTERV:
        return WAIT_LATE_BROADCAST;
    case OTF2_COLLECTIVE_OP_REDUCE:
    case OTF2_COLLECTIVE_OP_GATHER:
    case OTF2_COLLECTIVE_OP_GATHERV:
        return WAIT_EARLY_REDUCE;
    case OTF2_COLLECTIVE_OP_SCAN:
    case OTF2_COLLECTIVE_OP_EXSCAN:
        return WAIT_AT_SCAN;
    case OTF2_COLLECTIVE_OP_CREATE_HANDLE:
    case OTF2_COLLECTIVE_OP_CREATE_HANDLE_AND_ALLOCATE:
        return WAIT_AT_CREATE;
    case OTF2_COLLECTIVE_OP_DESTROY_HANDLE:
    case OTF2_COLLECTIVE_OP_DESTROY_HANDLE_AND_DEALLOCATE:
        return WAIT_AT_FREE;
    default:
        return WAIT_KIND_COUNT;
    }
}

static enum wait_kind kind_of_part(const struct mpi_log *log, const struct collective_part *part)
{
    enum wait_kind kind = kind_of_operation(part->operation);
    const struct trace_context *call = mpi_log_call(log, part->posted_in)->context;
    if (kind == WAIT_AT_FREE && call && mpi_function_starts_up(call->region->name, true))
        return WAIT_AT_FINALIZE;
    if (kind == WAIT_AT_BARRIER && part->object != COLLECTIVE_ON_COMM)
        return part->object == COLLECTIVE_ON_FILE ? WAIT_AT_COLLECTIVE_IO : WAIT_AT_FENCE;
    return kind;
}

void waits_find_in_collective(void *self, const struct trace_comm *comm, const GPtrArray *parts)
{
    struct collective_waits waits = {self, comm, parts};
    enum wait_kind kind = kind_of_part(waits.states->log, parts->pdata[0]);
    if (kind == WAIT_LATE_BROADCAST || kind == WAIT_EARLY_REDUCE)
        find_with_root(&waits, kind == WAIT_LATE_BROADCAST);
    else if (kind != WAIT_KIND_COUNT)
        find_among_all(&waits, kind);
}
