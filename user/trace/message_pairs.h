/*
 * Pairs sends with receives by MPI's rule: in order, for each communicator, sender, receiver and tag.
 * Where ends are missing, or a wildcard stayed one, a pair is made only if no other fits.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MPI_NONE UINT32_MAX

/* A send or a receive. In a log, ranks are those of the world. A wildcard that stayed one is negative. */
struct message_end {
    uint64_t time; /* of the record with the envelope: where a send starts, and a receive completes */
    uint64_t bytes;
    uint64_t request_time; /* when it was handed to MPI, which is the order that MPI matches in */
    uint32_t posted_in;    /* this and the next two index a log's calls */
    uint32_t completed_in; /* MPI_NONE if that was not seen */
    uint32_t probed_in;    /* the last probe before a receive, or MPI_NONE */
    uint32_t partner;      /* in the other array, once matched; otherwise MPI_NONE */
    uint32_t comm;         /* its index, or MPI_NONE */
    int32_t sender;
    int32_t receiver;
    int32_t tag;
    uint16_t era;       /* see peer_balance.h */
    bool follows_probe; /* with no other receive between them */
    bool is_cancelled;
    bool is_unseen;         /* a receive without a record: an unmatched wildcard, or one from MPI_PROC_NULL */
    bool is_among_counted;  /* others of its channel were only counted, so it is paired apart */
    bool lacks_only_record; /* its partner was only counted, or cannot be told from those that were */
};

static inline bool message_end_is_whole(const struct message_end *end)
{
    return end->comm != MPI_NONE && end->sender >= 0 && end->receiver >= 0 && end->tag >= 0;
}

/* Once the ends are paired. */
static inline bool message_end_is_unmatched(const struct message_end *end)
{
    return end->partner == MPI_NONE && !end->lacks_only_record;
}

struct pairing {
    const void *context;
    bool (*was_sent_in_time)(const void *context, const struct message_end *send,
                             const struct message_end *receive);
    /* Whether the rank may have received some of these sends before its first receive here. */
    bool (*began_earlier)(const void *context, int32_t rank);
};

/* Sorts both arrays, sets each `partner`, and gives a paired receive its sender and tag. */
void messages_pair(GArray *sends, GArray *receives, const struct pairing *pairing);

/* Its two steps, for a caller that pairs some ends itself in between. */
void messages_sort(GArray *sends, GArray *receives);
void messages_pair_sorted(GArray *sends, GArray *receives, const struct pairing *pairing);
