#include "trace/counted_messages.h"

#include "base/compare.h"
#include "base/pair_map.h"

#define NEVER UINT64_MAX
enum channel_side {
    SENDING,
    RECEIVING,
    CHANNEL_SIDES,
};

/* A kept end, or a total, in the order of one side of a channel. */
struct channel_place {
    uint32_t comm;
    int32_t ranks[CHANNEL_SIDES];
    int32_t tag;
    enum channel_side side;
    uint32_t location;
    uint32_t end; /* in the log's array for that side; MPI_NONE for a total */
    uint64_t time;
    struct counted_run *total; /* NULL for a kept end */
    uint64_t count;
    uint16_t era;
};

/* The places of one side of one channel that are still to be paired. */
struct place_queue {
    struct channel_place *next;
    struct channel_place *end;
    uint64_t count;
    uint64_t certain_until;
    bool has_totals;
    const struct channel_place *latest_total; /* of those that were passed, the one that ended last */
};

struct counted_pairing {
    struct mpi_log *log;
    const struct pairing *pairing;
    GArray *places;
    struct pair_map doubt_index; /* by ranks and communicator */
    struct pair_map era_index;   /* numbers each side, rank, peer and era */
    uint32_t era_count;
    GArray *doubts; /* each the time from which some channels' order is not known */
};

/* In place of a peer: totals with any, kept receives that never told their envelope, and a key of
 * `era_index`. */
enum {
    ANY_PEER = -1,
    UNTOLD_PEER = -2,
    NUMBERED_PEER = -3,
};

static uint64_t doubt_key(enum channel_side side, int32_t rank, int32_t peer)
{
    return (uint64_t)side << 63 | (uint64_t)(rank & INT32_MAX) << 32 | (uint32_t)peer;
}

static void add_doubt(struct counted_pairing *work, uint64_t key, uint32_t comm, uint64_t time)
{
    uint32_t *slot = pair_map_claim(&work->doubt_index, key, comm);
    if (!*slot)
        *slot = g_array_append_val(work->doubts, time)->len;
    uint64_t *known = &g_array_index(work->doubts, uint64_t, *slot - 1);
    *known = MIN(*known, time);
}

static uint64_t find_doubt(const struct counted_pairing *work, uint64_t key, uint32_t comm)
{
    uint32_t slot = pair_map_find(&work->doubt_index, key, comm);
    return slot ? g_array_index(work->doubts, uint64_t, slot - 1) : NEVER;
}

/* A doubt about one peer ends with its era. */
static uint64_t peer_doubt_key(struct counted_pairing *work, enum channel_side side, int32_t rank,
                               int32_t peer, uint16_t era)
{
    uint32_t *number = pair_map_claim(&work->era_index, doubt_key(side, rank, peer), era);
    if (!*number)
        *number = ++work->era_count;
    return (uint64_t)*number << 32 | (uint32_t)NUMBERED_PEER;
}

static void add_total(struct counted_pairing *work, struct counted_run *run)
{
    enum channel_side side = run->operation == MESSAGES_SENT ? SENDING : RECEIVING;
    if (run->comm == MPI_NONE || run->peer < 0 || run->tag < 0) {
        add_doubt(work,
                  run->peer < 0 ? doubt_key(side, run->rank, ANY_PEER)
                                : peer_doubt_key(work, side, run->rank, run->peer, run->era),
                  run->comm, run->since);
        return;
    }
    struct channel_place place = {run->comm, {0},        run->tag, side,       run->location,
                                  MPI_NONE,  run->since, run,      run->count, run->era};
    place.ranks[side] = run->rank;
    place.ranks[!side] = run->peer;
    g_array_append_val(work->places, place);
}

static GArray *ends_of(const struct counted_pairing *work, enum channel_side side)
{
    return side == SENDING ? work->log->sends : work->log->receives;
}

static struct message_end *end_in(const struct counted_pairing *work, const struct channel_place *place)
{
    return &g_array_index(ends_of(work, place->side), struct message_end, place->end);
}

static void add_ends(struct counted_pairing *work, enum channel_side side)
{
    for (guint i = 0; i < ends_of(work, side)->len; i++) {
        const struct message_end *end = &g_array_index(ends_of(work, side), struct message_end, i);
        if (end->is_cancelled || end->is_unseen)
            continue;
        struct channel_place place = {end->comm,
                                      {end->sender, end->receiver},
                                      end->tag,
                                      side,
                                      mpi_log_call(work->log, end->posted_in)->location,
                                      i,
                                      end->request_time,
                                      NULL,
                                      1,
                                      end->era};
        if (message_end_is_whole(end))
            g_array_append_val(work->places, place);
        else if (side == RECEIVING)
            add_doubt(work, doubt_key(RECEIVING, end->receiver, UNTOLD_PEER), MPI_NONE, end->request_time);
    }
}

static int compare_channels(const struct channel_place *first, const struct channel_place *second)
{
    if (first->comm != second->comm)
        return COMPARE(first->comm, second->comm);
    for (enum channel_side side = SENDING; side < CHANNEL_SIDES; side++)
        if (first->ranks[side] != second->ranks[side])
            return COMPARE(first->ranks[side], second->ranks[side]);
    return first->era != second->era ? COMPARE(first->era, second->era) : COMPARE(first->tag, second->tag);
}

static int compare_places(const void *one, const void *other)
{
    const struct channel_place *first = one;
    const struct channel_place *second = other;
    int order = compare_channels(first, second);
    return order                         ? order
           : first->side != second->side ? COMPARE(first->side, second->side)
                                         : COMPARE(first->time, second->time);
}

/* Of the places from `first` on that belong to that side of the channel. */
static struct place_queue open_queue(struct counted_pairing *work, const struct channel_place *channel,
                                     enum channel_side side, struct channel_place *first)
{
    const struct channel_place *limit = &g_array_index(work->places, struct channel_place, work->places->len);
    uint64_t anyone = doubt_key(side, channel->ranks[side], ANY_PEER);
    uint64_t of_peer = find_doubt(
        work, peer_doubt_key(work, side, channel->ranks[side], channel->ranks[!side], channel->era),
        channel->comm);
    uint64_t of_anyone = MIN(find_doubt(work, anyone, channel->comm), find_doubt(work, anyone, MPI_NONE));
    struct place_queue queue = {first, first, .certain_until = MIN(of_peer, of_anyone)};
    queue.has_totals = queue.certain_until != NEVER || channel->era;
    for (; queue.end < limit && queue.end->side == side && compare_channels(queue.end, channel) == 0;
         queue.end++) {
        queue.count += queue.end->count;
        queue.has_totals |= queue.end->end == MPI_NONE;
    }
    return queue;
}

static bool has_certain_place(const struct place_queue *queue)
{
    return queue->next < queue->end && queue->next->time < queue->certain_until;
}

/* Among what another thread only counted, an end's place is not known. */
static bool is_kept_in_order(const struct place_queue *queue)
{
    const struct channel_place *total = queue->latest_total;
    return queue->next->end != MPI_NONE &&
           (!total || total->location == queue->next->location || total->total->last < queue->next->time);
}

static void take(const struct counted_pairing *work, struct place_queue *queue, uint64_t count,
                 bool may_have_partner)
{
    struct channel_place *place = queue->next;
    if (place->end != MPI_NONE) {
        struct message_end *end = end_in(work, place);
        end->is_among_counted = true;
        end->lacks_only_record = may_have_partner && end->partner == MPI_NONE;
    } else {
        place->total->unmatched += may_have_partner ? 0 : count;
        if (!queue->latest_total || place->total->last > queue->latest_total->total->last)
            queue->latest_total = place;
    }
    place->count -= count;
    queue->next += place->count == 0;
}

static void pair_in_order(const struct counted_pairing *work, struct place_queue *sends,
                          struct place_queue *receives)
{
    while (has_certain_place(sends) && has_certain_place(receives)) {
        if (is_kept_in_order(sends) && is_kept_in_order(receives)) {
            struct message_end *send = end_in(work, sends->next);
            struct message_end *receive = end_in(work, receives->next);
            /* Records were lost, so the places from here on are wrong. */
            if (!work->pairing->was_sent_in_time(work->pairing->context, send, receive)) {
                sends->certain_until = receives->certain_until = 0;
                return;
            }
            send->partner = receives->next->end;
            receive->partner = sends->next->end;
        }
        uint64_t count = MIN(sends->next->count, receives->next->count);
        take(work, sends, count, true);
        take(work, receives, count, true);
    }
}

static void pair_channel(const struct counted_pairing *work, const struct channel_place *channel,
                         struct place_queue queues[CHANNEL_SIDES])
{
    struct place_queue *receives = &queues[RECEIVING];
    uint64_t untold =
        find_doubt(work, doubt_key(RECEIVING, channel->ranks[RECEIVING], UNTOLD_PEER), MPI_NONE);
    if (queues[SENDING].count > receives->count)
        receives->certain_until = MIN(receives->certain_until, untold);
    for (enum channel_side side = SENDING; side < CHANNEL_SIDES; side++)
        if (queues[side].count && work->pairing->began_earlier(work->pairing->context, channel->ranks[side]))
            queues[side].certain_until = 0;
    pair_in_order(work, &queues[SENDING], receives);
    bool may_have_more[CHANNEL_SIDES];
    for (enum channel_side side = SENDING; side < CHANNEL_SIDES; side++)
        may_have_more[side] = queues[side].next < queues[side].end || queues[side].certain_until != NEVER;
    for (enum channel_side side = SENDING; side < CHANNEL_SIDES; side++)
        while (queues[side].next < queues[side].end)
            take(work, &queues[side], queues[side].next->count, may_have_more[!side]);
}

void counted_messages_pair(struct mpi_log *log, const struct pairing *pairing)
{
    g_autoptr(GArray) places = g_array_new(FALSE, FALSE, sizeof(struct channel_place));
    g_autoptr(GArray) doubts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct counted_pairing work = {log, pairing, places, .doubts = doubts};
    for (guint i = 0; i < log->counted->len; i++)
        if (g_array_index(log->counted, struct counted_run, i).operation != MESSAGES_COLLECTIVE)
            add_total(&work, &g_array_index(log->counted, struct counted_run, i));
    if (places->len || doubts->len) {
        add_ends(&work, SENDING);
        add_ends(&work, RECEIVING);
    }
    g_array_sort(places, compare_places);
    for (guint next = 0; next < places->len;) {
        struct channel_place *channel = &g_array_index(places, struct channel_place, next);
        struct place_queue sends = open_queue(&work, channel, SENDING, channel);
        struct place_queue receives = open_queue(&work, channel, RECEIVING, sends.end);
        next += (guint)(receives.end - channel);
        if (sends.has_totals || receives.has_totals)
            pair_channel(&work, channel, (struct place_queue[]){sends, receives});
    }
    pair_map_clear(&work.doubt_index);
    pair_map_clear(&work.era_index);
}
