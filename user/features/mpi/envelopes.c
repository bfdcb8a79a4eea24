#include "features/mpi/envelopes.h"

#include "mpi_records.h"
#include "trace/message_pairs.h"

enum {
    ENDS_WORTH_PAIRING = 4096,
    /* Ends that never balance, as after an attach, are paired at this many. */
    ENDS_MAX = 1 << 20,
    CANCELLED_SEND_AGE_MAX = 65536
};

/*
 * The ends of the messages to one member of a communicator, with ranks in that. An end's `probed_in` is its
 * request, and a receive's `posted_in` is its question.
 */
struct open_mailbox {
    uint32_t comm;
    uint32_t rank; /* in MPI_COMM_SELF, the global rank */
    GArray *sends;
    GArray *receives;
    struct pair_map pending; /* by request: the index of a receive, plus one */
    guint ended;             /* receives that took a recorded send, and sends that were cancelled */
    guint paired_at;         /* the number of ends that were left over the last time */
    bool is_counted;         /* some ends are only totals, so from then on all are just counted */
    /* Until then, the ends that found no partner: a total that explains them may still come. */
    uint64_t sent;
    uint64_t received;   /* from recorded members */
    uint64_t unfinished; /* receives that were kept, and not seen to end */
};

struct answer {
    struct mpi_envelope envelope;
    enum mpi_outcome outcome;
};

static void free_mailbox(void *pointer)
{
    struct open_mailbox *mailbox = pointer;
    g_array_unref(mailbox->sends);
    g_array_unref(mailbox->receives);
    pair_map_clear(&mailbox->pending);
    g_free(mailbox);
}

void mpi_envelopes_init(struct mpi_envelopes *envelopes, const struct mpi_ranks *ranks)
{
    *envelopes = (struct mpi_envelopes){.ranks = ranks,
                                        .mailboxes = g_ptr_array_new_with_free_func(free_mailbox),
                                        .answers = g_array_new(FALSE, TRUE, sizeof(struct answer))};
}

void mpi_envelopes_clear(struct mpi_envelopes *envelopes)
{
    g_ptr_array_unref(envelopes->mailboxes);
    pair_map_clear(&envelopes->mailbox_index);
    g_array_unref(envelopes->answers);
}

static bool is_self(const struct mpi_envelopes *envelopes, uint32_t comm)
{
    return mpi_comm_at(envelopes->ranks, comm)->identity == COMM_SELF;
}

static struct open_mailbox *mailbox_of(struct mpi_envelopes *envelopes, const struct mpi_end *end,
                                       uint32_t rank)
{
    rank = is_self(envelopes, end->comm) ? end->global_rank : rank;
    uint32_t *slot = pair_map_claim(&envelopes->mailbox_index, end->comm, rank);
    if (!*slot) {
        struct open_mailbox mailbox = {.comm = end->comm,
                                       .rank = rank,
                                       .sends = g_array_new(FALSE, FALSE, sizeof(struct message_end)),
                                       .receives = g_array_new(FALSE, FALSE, sizeof(struct message_end))};
        g_ptr_array_add(envelopes->mailboxes, g_memdup2(&mailbox, sizeof mailbox));
        *slot = envelopes->mailboxes->len;
    }
    return envelopes->mailboxes->pdata[*slot - 1];
}

/* NULL for a member on another node. */
static const struct mpi_global_rank *recorded_member(const struct mpi_envelopes *envelopes,
                                                     const struct open_mailbox *mailbox, uint32_t rank)
{
    uint32_t global_rank = is_self(envelopes, mailbox->comm)
                               ? mailbox->rank
                               : mpi_ranks_member(envelopes->ranks, mailbox->comm, rank);
    return global_rank != NO_REFERENCE && mpi_global_rank_at(envelopes->ranks, global_rank)->process
               ? mpi_global_rank_at(envelopes->ranks, global_rank)
               : NULL;
}

static bool has_all_members(const struct mpi_envelopes *envelopes, const struct open_mailbox *mailbox)
{
    for (uint32_t rank = 0; rank < mpi_comm_at(envelopes->ranks, mailbox->comm)->size; rank++)
        if (!recorded_member(envelopes, mailbox, rank))
            return false;
    return true;
}

static bool was_sent_in_time(G_GNUC_UNUSED const void *context, const struct message_end *send,
                             const struct message_end *receive)
{
    return send->time <= receive->time;
}

static bool began_earlier(const void *owner, G_GNUC_UNUSED int32_t rank)
{
    return !owner || !((const struct mpi_global_rank *)owner)->saw_init;
}

static struct message_end *end_at(const GArray *ends, guint index)
{
    return &g_array_index(ends, struct message_end, index);
}

static bool is_pending(const struct message_end *receive)
{
    return receive->completed_in == MPI_NONE && !receive->is_cancelled && !receive->is_unseen;
}

/* A receive from anyone may have taken a message from another node. Returns those that are still pending. */
static GArray *prepare_receives(const struct mpi_envelopes *envelopes, struct open_mailbox *mailbox,
                                bool is_last)
{
    GArray *pending = g_array_new(FALSE, FALSE, sizeof(struct message_end));
    bool is_closed = has_all_members(envelopes, mailbox);
    for (guint i = 0; i < mailbox->receives->len; i++) {
        struct message_end *receive = end_at(mailbox->receives, i);
        if (!is_last && is_pending(receive)) {
            g_array_append_val(pending, *receive);
            receive->is_cancelled = true;
        } else if (receive->sender >= 0) {
            receive->is_cancelled |= !is_closed && !recorded_member(envelopes, mailbox, receive->sender);
        } else if (!is_closed) {
            receive->completed_in = MPI_NONE;
        }
    }
    return pending;
}

static void pair(struct mpi_envelopes *envelopes, struct open_mailbox *mailbox, bool is_last)
{
    const struct mpi_global_rank *owner = recorded_member(envelopes, mailbox, mailbox->rank);
    GArray *pending = prepare_receives(envelopes, mailbox, is_last);
    messages_pair(mailbox->sends, mailbox->receives,
                  &(struct pairing){owner, was_sent_in_time, began_earlier});
    for (guint i = 0; owner && i < mailbox->sends->len; i++)
        mailbox->sent +=
            end_at(mailbox->sends, i)->partner == MPI_NONE && !end_at(mailbox->sends, i)->is_cancelled;
    for (guint i = 0; i < mailbox->receives->len; i++) {
        const struct message_end *receive = end_at(mailbox->receives, i);
        mailbox->received +=
            receive->partner == MPI_NONE && !receive->is_cancelled && receive->comm != MPI_NONE;
        if (receive->partner != MPI_NONE && receive->posted_in)
            g_array_index(envelopes->answers, struct answer, receive->posted_in - 1) = (struct answer){
                {receive->sender, receive->tag, end_at(mailbox->sends, receive->partner)->bytes},
                RECEIVE_KNOWN};
    }
    g_array_set_size(mailbox->sends, 0);
    g_array_unref(mailbox->receives);
    mailbox->receives = pending;
    mailbox->ended = 0;
    mailbox->paired_at = pending->len;
    pair_map_clear(&mailbox->pending);
    for (guint i = 0; i < pending->len; i++)
        *pair_map_claim(&mailbox->pending, end_at(pending, i)->probed_in, 0) = i + 1;
}

static void pair_if_due(struct mpi_envelopes *envelopes, struct open_mailbox *mailbox)
{
    guint ends = mailbox->sends->len + mailbox->receives->len - mailbox->paired_at;
    if (ends < ENDS_WORTH_PAIRING + mailbox->paired_at)
        return;
    const struct mpi_global_rank *owner = recorded_member(envelopes, mailbox, mailbox->rank);
    if (!owner || ends >= ENDS_MAX || (owner->saw_init && mailbox->ended == mailbox->sends->len))
        pair(envelopes, mailbox, false);
}

/* Its ranks are those of a receive. */
static struct message_end new_end(const struct mpi_end *end)
{
    return (struct message_end){
        .time = end->time,
        .bytes = end->envelope.bytes,
        .request_time = end->time,
        .completed_in = MPI_NONE,
        .probed_in = (uint32_t)end->request,
        .partner = MPI_NONE,
        .sender = (int32_t)end->envelope.peer,
        .tag = (int32_t)end->envelope.tag,
    };
}

static bool has_receiver(const struct mpi_end *send)
{
    return send->comm != NO_REFERENCE && send->envelope.peer != OTF2_UNDEFINED_UINT32;
}

void mpi_envelopes_send(struct mpi_envelopes *envelopes, const struct mpi_end *send)
{
    envelopes->sends++;
    if (!has_receiver(send)) {
        envelopes->unmatched_sends++;
        return;
    }
    struct open_mailbox *mailbox = mailbox_of(envelopes, send, send->envelope.peer);
    if (mailbox->is_counted) {
        mailbox->sent++;
        return;
    }
    struct message_end end = new_end(send);
    end.sender = (int32_t)send->rank;
    g_array_append_val(mailbox->sends, end);
    pair_if_due(envelopes, mailbox);
}

void mpi_envelopes_post(struct mpi_envelopes *envelopes, const struct mpi_end *receive)
{
    if (receive->comm == NO_REFERENCE)
        return;
    struct open_mailbox *mailbox = mailbox_of(envelopes, receive, receive->rank);
    if (mailbox->is_counted) {
        mailbox->unfinished++;
        return;
    }
    struct message_end end = new_end(receive);
    *pair_map_claim(&mailbox->pending, end.probed_in, 0) = g_array_append_val(mailbox->receives, end)->len;
}

/* NULL unless its posting was seen. */
static struct message_end *find_pending(const struct open_mailbox *mailbox, const struct mpi_end *receive)
{
    uint32_t place = receive->request ? pair_map_find(&mailbox->pending, (uint32_t)receive->request, 0) : 0;
    return place && is_pending(end_at(mailbox->receives, place - 1)) ? end_at(mailbox->receives, place - 1)
                                                                     : NULL;
}

static void count_end(struct mpi_envelopes *envelopes, struct open_mailbox *mailbox,
                      const struct message_end *receive)
{
    mailbox->ended += receive->sender < 0 || recorded_member(envelopes, mailbox, receive->sender);
    pair_if_due(envelopes, mailbox);
}

static void count_receives(struct mpi_envelopes *envelopes, struct open_mailbox *mailbox, int32_t sender,
                           uint64_t count)
{
    if (sender < 0 ? has_all_members(envelopes, mailbox)
                   : recorded_member(envelopes, mailbox, sender) != NULL)
        mailbox->received += count;
    else if (sender < 0)
        envelopes->is_vague = true;
}

static void turn_to_counting(struct mpi_envelopes *envelopes, struct open_mailbox *mailbox)
{
    mailbox->is_counted = true;
    for (guint i = 0; i < mailbox->sends->len; i++)
        mailbox->sent += !end_at(mailbox->sends, i)->is_cancelled;
    for (guint i = 0; i < mailbox->receives->len; i++) {
        const struct message_end *receive = end_at(mailbox->receives, i);
        if (receive->completed_in != MPI_NONE || receive->is_unseen)
            count_receives(envelopes, mailbox, receive->sender, 1);
        else
            mailbox->unfinished += !receive->is_cancelled;
    }
    g_array_set_size(mailbox->sends, 0);
    g_array_set_size(mailbox->receives, 0);
    pair_map_clear(&mailbox->pending);
}

void mpi_envelopes_count(struct mpi_envelopes *envelopes, const struct mpi_end *end, bool are_sends,
                         uint64_t count)
{
    envelopes->sends += are_sends ? count : 0;
    if (are_sends ? !has_receiver(end) : end->comm == NO_REFERENCE) {
        envelopes->is_vague = true;
        return;
    }
    struct open_mailbox *mailbox = mailbox_of(envelopes, end, are_sends ? end->envelope.peer : end->rank);
    turn_to_counting(envelopes, mailbox);
    if (are_sends)
        mailbox->sent += count;
    else
        count_receives(envelopes, mailbox, (int32_t)end->envelope.peer, count);
}

uint64_t mpi_envelopes_receive(struct mpi_envelopes *envelopes, const struct mpi_end *receive,
                               uint64_t called_at, uint64_t flags)
{
    bool has_status = flags & EVENT_FROM_STATUS;
    bool may_be_cancelled = !has_status && receive->request && (flags & EVENT_MAY_BE_CANCELLED);
    struct answer open = {.outcome = may_be_cancelled ? RECEIVE_CANCELLED : RECEIVE_AS_POSTED};
    uint32_t question = has_status ? 0 : g_array_append_val(envelopes->answers, open)->len;
    if (receive->comm == NO_REFERENCE) {
        envelopes->unmatched_receives += !may_be_cancelled;
        return question;
    }
    struct open_mailbox *mailbox = mailbox_of(envelopes, receive, receive->rank);
    if (mailbox->is_counted) {
        count_receives(envelopes, mailbox, (int32_t)receive->envelope.peer, 1);
        mailbox->unfinished -= receive->request && mailbox->unfinished;
        return question;
    }
    struct message_end *posted = find_pending(mailbox, receive);
    struct message_end end = new_end(receive);
    end.request_time = posted ? posted->request_time : called_at;
    end.posted_in = question;
    end.completed_in = 0;
    /* Like a wildcard, it then gets only a send that no other receive asks for. */
    end.comm = may_be_cancelled ? MPI_NONE : 0;
    if (posted)
        *posted = end;
    else
        g_array_append_val(mailbox->receives, end);
    if (!may_be_cancelled)
        count_end(envelopes, mailbox, &end);
    return question;
}

void mpi_envelopes_lapse(struct mpi_envelopes *envelopes, const struct mpi_end *receive)
{
    struct open_mailbox *mailbox =
        receive->comm == NO_REFERENCE ? NULL : mailbox_of(envelopes, receive, receive->rank);
    if (mailbox && mailbox->is_counted && mailbox->unfinished) {
        mailbox->unfinished--;
        count_receives(envelopes, mailbox, (int32_t)receive->envelope.peer, 1);
    }
    struct message_end *posted = mailbox ? find_pending(mailbox, receive) : NULL;
    if (!posted)
        return;
    posted->is_unseen = true;
    count_end(envelopes, mailbox, posted);
}

void mpi_envelopes_cancel(struct mpi_envelopes *envelopes, const struct mpi_end *end)
{
    struct open_mailbox *own = end->comm == NO_REFERENCE ? NULL : mailbox_of(envelopes, end, end->rank);
    struct message_end *posted = own ? find_pending(own, end) : NULL;
    if (own && own->unfinished && !end->is_send)
        own->unfinished--;
    if (posted)
        posted->is_cancelled = true;
    if (posted || !has_receiver(end))
        return;
    struct open_mailbox *mailbox = mailbox_of(envelopes, end, end->envelope.peer);
    if (mailbox->is_counted && mailbox->sent && end->is_send) {
        mailbox->sent--;
        envelopes->sends--;
    }
    for (guint age = 1; age <= MIN(mailbox->sends->len, CANCELLED_SEND_AGE_MAX); age++) {
        struct message_end *send = end_at(mailbox->sends, mailbox->sends->len - age);
        if (send->probed_in == (uint32_t)end->request && send->sender == (int32_t)end->rank) {
            send->is_cancelled = true;
            mailbox->ended++;
            envelopes->sends--;
            return;
        }
    }
}

void mpi_envelopes_close(struct mpi_envelopes *envelopes)
{
    for (guint i = 0; i < envelopes->mailboxes->len; i++) {
        struct open_mailbox *mailbox = envelopes->mailboxes->pdata[i];
        pair(envelopes, mailbox, true);
        envelopes->unmatched_receives += mailbox->unfinished;
        if (!mailbox->is_counted) {
            envelopes->unmatched_sends += mailbox->sent;
            envelopes->unmatched_receives += mailbox->received;
        } else if (!envelopes->is_vague &&
                   !began_earlier(recorded_member(envelopes, mailbox, mailbox->rank), 0)) {
            envelopes->unmatched_sends += mailbox->sent - MIN(mailbox->sent, mailbox->received);
            envelopes->unmatched_receives += mailbox->received - MIN(mailbox->sent, mailbox->received);
        }
    }
}

enum mpi_outcome mpi_envelopes_find(const void *state, uint64_t question, struct mpi_envelope *envelope)
{
    const struct mpi_envelopes *envelopes = state;
    if (!question)
        return RECEIVE_KNOWN;
    const struct answer *answer = &g_array_index(envelopes->answers, struct answer, question - 1);
    if (answer->outcome == RECEIVE_KNOWN)
        *envelope = answer->envelope;
    return answer->outcome;
}
