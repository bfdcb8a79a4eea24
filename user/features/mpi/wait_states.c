#include "features/mpi/wait_states.h"

#include <inttypes.h>
#include <otf2/otf2.h>

#include "base/units.h"

const char *const wait_kind_names[WAIT_KIND_COUNT] = {
    [WAIT_LATE_SENDER] = "late sender",       [WAIT_LATE_RECEIVER] = "late receiver",
    [WAIT_AT_BARRIER] = "wait at barrier",    [WAIT_AT_N_BY_N] = "wait at NxN",
    [WAIT_LATE_BROADCAST] = "late broadcast", [WAIT_EARLY_REDUCE] = "early reduce",
};

/* One member's parts on one communicator that are still to be matched. */
struct queue {
    const struct collective_part *next;
    const struct collective_part *end;
};

static void note_wait(struct wait_states *states, enum wait_kind kind, uint32_t call, uint32_t late_call)
{
    if (call == MPI_NONE)
        return;
    const struct mpi_call *waiting = mpi_log_call(states->log, call);
    uint64_t until = MIN(mpi_log_call(states->log, late_call)->enter, waiting->leave);
    if (until > MAX(waiting->enter, states->of_call[call].until))
        states->of_call[call] = (struct wait_state){until, late_call, kind};
}

static void find_late_sender(struct wait_states *states, const struct message_end *receive,
                             const struct message_end *send)
{
    const struct mpi_log *log = states->log;
    note_wait(states, WAIT_LATE_SENDER, receive->completed_in, send->posted_in);
    if (receive->probed_in == MPI_NONE)
        return;
    /* Any later receive may be the one that the probe was for, but not if its send came after that. */
    if (mpi_log_call(log, send->posted_in)->enter <= mpi_log_call(log, receive->probed_in)->leave ||
        (receive->follows_probe && !mpi_log_shares_clock(log, send->posted_in, receive->probed_in)))
        note_wait(states, WAIT_LATE_SENDER, receive->probed_in, send->posted_in);
}

/*
 * In an exchange, the late rank posts its send and its receive in a row. The order of the two must not decide
 * the kind: a short send is buffered, and has not waited at all.
 */
static bool mostly_awaits_send(const struct wait_states *states, uint32_t call, uint32_t late_receive)
{
    const struct mpi_log *log = states->log;
    const struct wait_state *wait = &states->of_call[call];
    return wait->until && wait->kind == WAIT_LATE_SENDER &&
           mpi_log_location(log, wait->late_call)->rank == mpi_log_location(log, late_receive)->rank &&
           2 * wait->until >= mpi_log_call(log, call)->enter + mpi_log_call(log, late_receive)->enter;
}

static void find_late_receiver(struct wait_states *states, const struct message_end *receive,
                               const struct message_end *send)
{
    const struct mpi_log *log = states->log;
    /* A send that returned before the receive was posted had been buffered. */
    if (send->completed_in == MPI_NONE ||
        mpi_log_call(log, send->completed_in)->leave <= mpi_log_call(log, receive->posted_in)->enter)
        return;
    bool is_exchange = mostly_awaits_send(states, send->completed_in, receive->posted_in);
    note_wait(states, is_exchange ? WAIT_LATE_SENDER : WAIT_LATE_RECEIVER, send->completed_in,
              receive->posted_in);
}

static void find_in_messages(struct wait_states *states,
                             void (*find)(struct wait_states *states, const struct message_end *receive,
                                          const struct message_end *send))
{
    const struct mpi_log *log = states->log;
    for (guint i = 0; i < log->receives->len; i++) {
        const struct message_end *receive = &g_array_index(log->receives, struct message_end, i);
        if (receive->partner != MPI_NONE)
            find(states, receive, &g_array_index(log->sends, struct message_end, receive->partner));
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
    default:
        return WAIT_KIND_COUNT;
    }
}

static const struct collective_part *head(const GArray *queues, guint index)
{
    return g_array_index(queues, struct queue, index).next;
}

static uint64_t end_of(const struct mpi_log *log, const struct collective_part *part)
{
    return mpi_log_call(log, part->completed_in)->leave;
}

static const struct collective_part *last_to_start(const GArray *queues)
{
    const struct collective_part *last = head(queues, 0);
    for (guint i = 1; i < queues->len; i++)
        last = head(queues, i)->started > last->started ? head(queues, i) : last;
    return last;
}

static bool holds_everyone(const struct collective_part *part)
{
    return part->operation == OTF2_COLLECTIVE_OP_BARRIER ||
           (part->operation == OTF2_COLLECTIVE_OP_ALLREDUCE && part->moves_data);
}

/*
 * Where recording began, or paused, at different points of the members' programs, their next parts are not of
 * one operation. Gives the queue that is behind, or MPI_NONE.
 */
static uint32_t find_straggler(const struct mpi_log *log, const GArray *queues)
{
    const struct collective_part *last = last_to_start(queues);
    guint first_to_end = 0;
    bool differ = false;
    for (guint i = 0; i < queues->len; i++) {
        const struct collective_part *part = head(queues, i);
        differ |= part->operation != last->operation ||
                  (part->root != last->root && part->root >= 0 && last->root >= 0) ||
                  (holds_everyone(part) && end_of(log, part) < last->started &&
                   mpi_log_shares_clock(log, part->completed_in, last->posted_in));
        if (end_of(log, part) < end_of(log, head(queues, first_to_end)))
            first_to_end = i;
    }
    return differ ? first_to_end : MPI_NONE;
}

static void find_in_collective(struct wait_states *states, const GArray *queues)
{
    const struct collective_part *late = last_to_start(queues);
    enum wait_kind kind = kind_of_operation(late->operation);
    if (kind == WAIT_LATE_BROADCAST) {
        late = NULL;
        for (guint i = 0; i < queues->len; i++)
            late = head(queues, i)->rank == head(queues, i)->root ? head(queues, i) : late;
    }
    for (guint i = 0; late && kind != WAIT_KIND_COUNT && i < queues->len; i++) {
        const struct collective_part *part = head(queues, i);
        bool left_before = end_of(states->log, part) < late->started &&
                           mpi_log_shares_clock(states->log, part->completed_in, late->posted_in);
        if (!left_before && (kind != WAIT_EARLY_REDUCE || part->rank == part->root))
            note_wait(states, kind, part->completed_in, late->posted_in);
    }
}

static void advance(GArray *queues, guint index)
{
    struct queue *queue = &g_array_index(queues, struct queue, index);
    if (++queue->next == queue->end)
        g_array_remove_index_fast(queues, index);
}

static void match_communicator(struct wait_states *states, const struct trace_comm *comm, GArray *queues,
                               struct time_range range)
{
    while (queues->len) {
        uint32_t alone = !comm || queues->len == 1 ? 0 : find_straggler(states->log, queues);
        if (alone != MPI_NONE) {
            states->unmatched_parts += time_range_contains(range, head(queues, alone)->started);
            advance(queues, alone);
            continue;
        }
        states->partial_collectives +=
            queues->len < comm->size && time_range_contains(range, head(queues, 0)->started);
        find_in_collective(states, queues);
        for (guint i = queues->len; i-- > 0;)
            advance(queues, i);
    }
}

static int compare_parts(const void *one, const void *other)
{
    const struct collective_part *first = one;
    const struct collective_part *second = other;
    if (first->comm != second->comm)
        return first->comm < second->comm ? -1 : 1;
    if (first->rank != second->rank)
        return first->rank < second->rank ? -1 : 1;
    return (first->started > second->started) - (first->started < second->started);
}

static void find_in_collectives(struct wait_states *states, GArray *parts, struct time_range range)
{
    g_array_sort(parts, compare_parts);
    g_autoptr(GArray) queues = g_array_new(FALSE, FALSE, sizeof(struct queue));
    for (guint i = 0; i < parts->len; i++) {
        const struct collective_part *part = &g_array_index(parts, struct collective_part, i);
        const struct trace_comm *comm =
            part->comm == MPI_NONE ? NULL : states->log->trace->comms->pdata[part->comm];
        if (comm && (comm->is_self || comm->size == 1))
            continue;
        if (queues->len == 0 || part[-1].rank != part->rank)
            g_array_append_val(queues, ((struct queue){part, part}));
        g_array_index(queues, struct queue, queues->len - 1).end++;
        /* Across an intercommunicator, a rank does not wait for its own side. */
        if (i + 1 == parts->len || part[1].comm != part->comm)
            match_communicator(states, comm && !comm->first_side ? comm : NULL, queues, range);
    }
}

static void count_unfinished(struct wait_states *states, struct time_range range)
{
    for (guint i = 0; i < states->log->calls->len; i++) {
        const struct mpi_call *call = mpi_log_call(states->log, i);
        uint64_t from = MAX(call->enter, states->of_call[i].until);
        uint64_t duration =
            call->is_unfinished && call->is_selected ? time_range_overlap(range, from, call->leave) : 0;
        states->unfinished_calls += duration > 0;
        states->unfinished_ns += duration;
    }
}

struct wait_states wait_states_find(struct mpi_log *log, struct time_range range)
{
    struct wait_states states = {.log = log,
                                 .of_call = g_new0(struct wait_state, log->calls->len + 1),
                                 .messages = messages_match(log, range)};
    find_in_messages(&states, find_late_sender);
    find_in_messages(&states, find_late_receiver);
    find_in_collectives(&states, log->collectives, range);
    count_unfinished(&states, range);
    return states;
}

void wait_states_clear(struct wait_states *states)
{
    g_clear_pointer(&states->of_call, g_free);
}

void wait_states_describe_gaps(const struct wait_states *states, GString *text)
{
    message_counts_describe(text, states->messages);
    if (states->unmatched_parts)
        g_string_append_printf(text, "; %" PRIu64 " collective call%s no counterpart",
                               states->unmatched_parts, states->unmatched_parts == 1 ? " has" : "s have");
    if (states->partial_collectives)
        g_string_append_printf(text, "; %" PRIu64 " collective%s a rank", states->partial_collectives,
                               states->partial_collectives == 1 ? " lacks" : "s lack");
    if (states->unfinished_calls)
        g_string_append_printf(text,
                               "; %" PRIu64 " call%s had not returned after %.3f s in all (--view calls)",
                               states->unfinished_calls, states->unfinished_calls == 1 ? "" : "s",
                               (double)states->unfinished_ns / NS_PER_S);
}
