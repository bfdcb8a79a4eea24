#include "features/mpi/wait_states.h"

#include <inttypes.h>

#include "base/units.h"
#include "features/mpi/wait_finders.h"
#include "format/mpi_names.h"

const char *const wait_kind_names[WAIT_KIND_COUNT] = {
    [WAIT_LATE_SENDER] = "late sender",
    [WAIT_LATE_RECEIVER] = "late receiver",
    [WAIT_AT_BARRIER] = "wait at barrier",
    [WAIT_AT_N_BY_N] = "wait at NxN",
    [WAIT_LATE_BROADCAST] = "late broadcast",
    [WAIT_EARLY_REDUCE] = "early reduce",
    [WAIT_EARLY_BROADCAST] = "early broadcast",
    [WAIT_LATE_REDUCE] = "late reduce",
    [WAIT_AT_SCAN] = "wait at scan",
    [WAIT_FOR_NEIGHBOUR] = "late neighbour",
    [WAIT_AT_FENCE] = "wait at fence",
    [WAIT_LOCK_CONTENTION] = "lock contention",
    [WAIT_LATE_POST] = "late post",
    [WAIT_LATE_COMPLETE] = "late complete",
    [WAIT_AT_COLLECTIVE_IO] = "wait at collective I/O",
    [WAIT_AT_CREATE] = "wait at create",
    [WAIT_AT_FREE] = "wait at free",
    [WAIT_AT_FINALIZE] = "wait at finalize",
};

void wait_states_note(struct wait_states *states, enum wait_kind kind, uint32_t comm, uint32_t call,
                      uint32_t late_call)
{
    if (call == MPI_NONE)
        return;
    const struct mpi_call *waiting = mpi_log_call(states->log, call);
    uint64_t until = MIN(mpi_log_call(states->log, late_call)->enter, waiting->leave);
    if (until > MAX(waiting->waiting_since, states->of_call[call].until))
        states->of_call[call] = (struct wait_state){until, late_call, comm, kind};
}

static void note_wait(struct wait_states *states, enum wait_kind kind, const struct message_end *send,
                      uint32_t call, uint32_t late_call)
{
    wait_states_note(states, send->tag == NEIGHBOURS_TAG ? WAIT_FOR_NEIGHBOUR : kind, send->comm, call,
                     late_call);
}

static void find_late_sender(struct wait_states *states, const struct message_end *receive,
                             const struct message_end *send)
{
    const struct mpi_log *log = states->log;
    note_wait(states, WAIT_LATE_SENDER, send, receive->completed_in, send->posted_in);
    if (receive->probed_in == MPI_NONE)
        return;
    /* Any later receive may be the one that the probe was for, but not if its send came after that. */
    if (mpi_log_call(log, send->posted_in)->enter <= mpi_log_call(log, receive->probed_in)->leave ||
        (receive->follows_probe && !mpi_log_shares_clock(log, send->posted_in, receive->probed_in)))
        note_wait(states, WAIT_LATE_SENDER, send, receive->probed_in, send->posted_in);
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
           2 * wait->until >= mpi_log_call(log, call)->waiting_since + mpi_log_call(log, late_receive)->enter;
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
    note_wait(states, is_exchange ? WAIT_LATE_SENDER : WAIT_LATE_RECEIVER, send, send->completed_in,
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

static uint64_t count_totals(const GArray *runs, struct time_range range)
{
    uint64_t count = 0;
    for (guint i = 0; i < runs->len; i++) {
        const struct counted_run *run = &g_array_index(runs, struct counted_run, i);
        count += counted_run_counts(run, range) ? run->count : 0;
    }
    return count;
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
    states.collectives = collectives_match(log, range, waits_find_in_collective, &states);
    waits_find_in_locks(&states, log->epochs);
    waits_find_in_active_epochs(&states, log->active_epochs);
    states.only_counted = count_totals(log->counted, range);
    states.counted_accesses = count_totals(log->counted_accesses, range);
    count_unfinished(&states, range);
    return states;
}

void wait_states_clear(struct wait_states *states)
{
    g_clear_pointer(&states->of_call, g_free);
}

void wait_states_describe_gaps(const struct wait_states *states, GString *text)
{
    if (states->only_counted)
        g_string_append_printf(text, "; %" PRIu64 " %s only counted", states->only_counted,
                               states->only_counted == 1 ? "send, receive or collective call was"
                                                         : "sends, receives and collective calls were");
    if (states->counted_accesses)
        g_string_append_printf(text, "; %" PRIu64 " one-sided %s only counted", states->counted_accesses,
                               states->counted_accesses == 1 ? "transfer was" : "transfers were");
    message_counts_describe(text, states->messages);
    if (states->collectives.unmatched_parts)
        g_string_append_printf(text, "; %" PRIu64 " collective call%s no counterpart",
                               states->collectives.unmatched_parts,
                               states->collectives.unmatched_parts == 1 ? " has" : "s have");
    if (states->collectives.partial)
        g_string_append_printf(text, "; %" PRIu64 " collective%s a rank", states->collectives.partial,
                               states->collectives.partial == 1 ? " lacks" : "s lack");
    if (states->unfinished_calls)
        g_string_append_printf(text,
                               "; %" PRIu64 " call%s had not returned after %.3f s in all (--view calls)",
                               states->unfinished_calls, states->unfinished_calls == 1 ? "" : "s",
                               (double)states->unfinished_ns / NS_PER_S);
}
