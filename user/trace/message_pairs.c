#include "trace/message_pairs.h"

#include "base/compare.h"

/* A wildcard that has to be tried on more channels than this is left unmatched. */
enum {
    WILDCARD_CHANNELS_MAX = 4096
};

/* The sends with one envelope: a run of the sorted array. */
struct channel {
    struct message_end envelope;
    uint32_t next;
    uint32_t end;
    int64_t surplus;   /* sends left, less the receives still to come that name this channel */
    uint32_t receives; /* this and the next two find how many of the first sends may have been taken */
    uint32_t sent_by_then;
    int64_t lead;
    uint64_t doubts_known; /* the receiver's doubts when its position was last certain */
    uint32_t arrived;      /* the first send that no receive so far can have taken */
};

/* Matches the receives of one rank. */
struct mailbox {
    GArray *sends;
    GArray *receives;
    const struct pairing *pairing;
    GArray *channels; /* sorted */
    GPtrArray *with_surplus;
    uint64_t doubts; /* receives so far that took a message, but nobody knows which */
    uint64_t doubts_settled;
    const struct message_end *latest; /* of the receives so far, the last to complete */
    bool can_settle;                  /* each of them was seen to complete, and took a recorded send */
};

static int compare_envelopes(const void *one, const void *other)
{
    const struct message_end *first = one;
    const struct message_end *second = other;
    if (first->receiver != second->receiver)
        return COMPARE(first->receiver, second->receiver);
    if (first->comm != second->comm)
        return COMPARE(first->comm, second->comm);
    return first->sender != second->sender ? COMPARE(first->sender, second->sender)
                                           : COMPARE(first->tag, second->tag);
}

static int compare_receives(const void *one, const void *other)
{
    const struct message_end *first = one;
    const struct message_end *second = other;
    if (first->is_cancelled != second->is_cancelled)
        return COMPARE(first->is_cancelled, second->is_cancelled);
    return first->receiver != second->receiver ? COMPARE(first->receiver, second->receiver)
                                               : COMPARE(first->request_time, second->request_time);
}

static int compare_sends(const void *one, const void *other)
{
    bool are_alike =
        ((const struct message_end *)one)->is_cancelled == ((const struct message_end *)other)->is_cancelled;
    int order = are_alike ? compare_envelopes(one, other) : 0;
    return order ? order : compare_receives(one, other);
}

static struct message_end *end_at(const GArray *ends, uint32_t index)
{
    return &g_array_index(ends, struct message_end, index);
}

static struct channel *find_channel(const struct mailbox *mailbox, const struct message_end *receive)
{
    guint index = 0;
    return message_end_is_whole(receive) &&
                   g_array_binary_search(mailbox->channels, receive, compare_envelopes, &index)
               ? &g_array_index(mailbox->channels, struct channel, index)
               : NULL;
}

static bool could_deliver(const struct mailbox *mailbox, const struct channel *channel, uint32_t index,
                          const struct message_end *receive)
{
    return index < channel->end && mailbox->pairing->was_sent_in_time(mailbox->pairing->context,
                                                                      end_at(mailbox->sends, index), receive);
}

/* Takes the channel's next send, and pairs them unless a receive in doubt may have taken that one. */
static void deliver(struct mailbox *mailbox, struct channel *channel, uint32_t index)
{
    struct message_end *receive = end_at(mailbox->receives, index);
    uint32_t sent = channel->next++;
    if (channel->surplus > 0 && channel->doubts_known < mailbox->doubts &&
        could_deliver(mailbox, channel, sent + 1, receive))
        return;
    channel->doubts_known = mailbox->doubts;
    receive->partner = sent;
    struct message_end *send = end_at(mailbox->sends, sent);
    send->partner = index;
    receive->sender = send->sender;
    receive->tag = send->tag;
}

static bool admits(const struct message_end *receive, const struct message_end *envelope)
{
    return (receive->comm == MPI_NONE || receive->comm == envelope->comm) &&
           (receive->sender < 0 || receive->sender == envelope->sender) &&
           (receive->tag < 0 || receive->tag == envelope->tag);
}

static struct channel *only_fitting_channel(const struct mailbox *mailbox, const struct message_end *receive)
{
    struct channel *found = NULL;
    if (receive->completed_in == MPI_NONE || mailbox->with_surplus->len > WILDCARD_CHANNELS_MAX)
        return NULL;
    for (guint i = 0; i < mailbox->with_surplus->len; i++) {
        struct channel *channel = mailbox->with_surplus->pdata[i];
        if (channel->surplus <= 0 || !admits(receive, &channel->envelope) ||
            !could_deliver(mailbox, channel, channel->next, receive))
            continue;
        if (found)
            return NULL;
        found = channel;
    }
    return found;
}

/* The most sends that the receives in doubt can have taken from the channel. */
static uint32_t count_takeable(const struct mailbox *mailbox, struct channel *channel)
{
    channel->arrived = MAX(channel->arrived, channel->next);
    while (could_deliver(mailbox, channel, channel->arrived, mailbox->latest))
        channel->arrived++;
    return (uint32_t)CLAMP(channel->surplus, 0, (int64_t)(channel->arrived - channel->next));
}

/* Where the receives in doubt must have taken all that was sent by then, later ones are certain again. */
static void settle_doubts(struct mailbox *mailbox)
{
    const GPtrArray *channels = mailbox->with_surplus;
    if (!mailbox->can_settle || channels->len > WILDCARD_CHANNELS_MAX)
        return;
    uint64_t takeable = 0;
    for (guint i = 0; i < channels->len; i++)
        takeable += count_takeable(mailbox, channels->pdata[i]);
    if (takeable != mailbox->doubts - mailbox->doubts_settled)
        return;
    for (guint i = 0; i < channels->len; i++) {
        struct channel *channel = channels->pdata[i];
        uint32_t taken = count_takeable(mailbox, channel);
        channel->next += taken;
        channel->surplus -= taken;
        channel->doubts_known = mailbox->doubts;
    }
    mailbox->doubts_settled = mailbox->doubts;
}

static void match_receive(struct mailbox *mailbox, uint32_t index)
{
    const struct message_end *receive = end_at(mailbox->receives, index);
    /* Without a communicator, it may have taken a send that is in no channel, or been cancelled. */
    if (receive->completed_in == MPI_NONE || receive->comm == MPI_NONE)
        mailbox->can_settle = false;
    else if (!mailbox->latest || receive->time > mailbox->latest->time)
        mailbox->latest = receive;
    if (message_end_is_whole(receive) && receive->completed_in != MPI_NONE) {
        struct channel *channel = find_channel(mailbox, receive);
        if (channel && could_deliver(mailbox, channel, channel->next, receive))
            deliver(mailbox, channel, index);
        else if (channel)
            channel->surplus++;
        return;
    }
    struct channel *channel = only_fitting_channel(mailbox, receive);
    if (channel) {
        channel->surplus--;
        deliver(mailbox, channel, index);
    } else {
        mailbox->doubts++;
    }
    if (mailbox->doubts > mailbox->doubts_settled)
        settle_doubts(mailbox);
}

/* Moves `send` past those to `receiver`. */
static void open_channels(struct mailbox *mailbox, uint32_t *send, int32_t receiver)
{
    const GArray *sends = mailbox->sends;
    g_array_set_size(mailbox->channels, 0);
    struct channel *last = NULL;
    for (; *send < sends->len; ++*send) {
        const struct message_end *end = end_at(sends, *send);
        if (end->is_cancelled || end->receiver > receiver)
            break;
        if (end->receiver < receiver || !message_end_is_whole(end) || end->is_among_counted)
            continue;
        if (!last || compare_envelopes(&last->envelope, end) != 0) {
            g_array_append_val(mailbox->channels,
                               ((struct channel){.envelope = *end, .next = *send, .lead = INT64_MAX}));
            last = &g_array_index(mailbox->channels, struct channel, mailbox->channels->len - 1);
        }
        last->end = *send + 1;
        last->surplus++;
    }
}

static void expect_receive(const GArray *sends, struct channel *channel, const struct message_end *receive)
{
    while (channel->next + channel->sent_by_then < channel->end &&
           end_at(sends, channel->next + channel->sent_by_then)->time <= receive->time)
        channel->sent_by_then++;
    channel->surplus--;
    channel->receives++;
    channel->lead = MIN(channel->lead, (int64_t)channel->sent_by_then - channel->receives);
}

/* Sends that were ahead of the receives from the first to the last went to receives before the archive. */
static void skip_taken_sends(struct channel *channel)
{
    int64_t taken = channel->receives ? MAX(MIN(channel->lead, channel->surplus), 0) : 0;
    channel->next += (uint32_t)taken;
    channel->surplus -= taken;
}

/* Of the receives from `first` on that are one rank's; gives the index after them. */
static uint32_t match_rank(struct mailbox *mailbox, uint32_t *send, uint32_t first)
{
    const GArray *receives = mailbox->receives;
    int32_t rank = end_at(receives, first)->receiver;
    open_channels(mailbox, send, rank);
    uint32_t end = first;
    bool has_wildcards = false;
    for (; end < receives->len; end++) {
        const struct message_end *receive = end_at(receives, end);
        if (receive->receiver != rank || receive->is_cancelled)
            break;
        struct channel *channel = receive->completed_in != MPI_NONE ? find_channel(mailbox, receive) : NULL;
        if (channel)
            expect_receive(mailbox->sends, channel, receive);
        has_wildcards |= receive->completed_in != MPI_NONE && !message_end_is_whole(receive);
    }
    bool began_earlier = mailbox->pairing->began_earlier(mailbox->pairing->context, rank);
    g_ptr_array_set_size(mailbox->with_surplus, 0);
    for (guint i = 0; i < mailbox->channels->len; i++) {
        struct channel *channel = &g_array_index(mailbox->channels, struct channel, i);
        if (began_earlier && !has_wildcards)
            skip_taken_sends(channel);
        if (channel->surplus > 0)
            g_ptr_array_add(mailbox->with_surplus, channel);
    }
    mailbox->doubts = mailbox->doubts_settled = 0;
    mailbox->latest = NULL;
    mailbox->can_settle = !began_earlier;
    for (uint32_t i = first; i < end; i++)
        match_receive(mailbox, i);
    return end;
}

void messages_sort(GArray *sends, GArray *receives)
{
    g_array_sort(sends, compare_sends);
    g_array_sort(receives, compare_receives);
}

void messages_pair(GArray *sends, GArray *receives, const struct pairing *pairing)
{
    messages_sort(sends, receives);
    messages_pair_sorted(sends, receives, pairing);
}

void messages_pair_sorted(GArray *sends, GArray *receives, const struct pairing *pairing)
{
    g_autoptr(GArray) channels = g_array_new(FALSE, FALSE, sizeof(struct channel));
    g_autoptr(GPtrArray) with_surplus = g_ptr_array_new();
    struct mailbox mailbox = {.sends = sends,
                              .receives = receives,
                              .pairing = pairing,
                              .channels = channels,
                              .with_surplus = with_surplus};
    for (uint32_t send = 0, next = 0; next < receives->len && !end_at(receives, next)->is_cancelled;)
        next = match_rank(&mailbox, &send, next);
}
