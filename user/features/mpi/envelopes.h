/*
 * What a receive got when the program ignored its status: only the send can tell. The ends of messages are
 * kept for each receiver until they balance, and are then paired and forgotten.
 */
#pragma once

#include "convert/mpi_ranks.h"
#include "convert/mpi_receives.h"

/* A send, or a receive as far as it is known. */
struct mpi_end {
    uint64_t time;
    uint64_t request;     /* 0 for a blocking one */
    uint32_t global_rank; /* of the caller */
    uint32_t rank;        /* likewise, in the communicator */
    uint32_t comm;        /* or NO_REFERENCE */
    struct mpi_envelope envelope;
    bool is_send; /* of a cancelled one, as far as that is known */
};

struct mpi_envelopes {
    const struct mpi_ranks *ranks;
    GPtrArray *mailboxes;
    struct pair_map mailbox_index;
    GArray *answers; /* by question, less one */
    uint64_t sends;
    uint64_t unmatched_sends;
    uint64_t unmatched_receives;
    bool is_vague; /* some totals have no peer, so counts cannot be compared */
};

void mpi_envelopes_init(struct mpi_envelopes *envelopes, const struct mpi_ranks *ranks);
void mpi_envelopes_clear(struct mpi_envelopes *envelopes);

/* In the order of time. */
void mpi_envelopes_send(struct mpi_envelopes *envelopes, const struct mpi_end *send);
void mpi_envelopes_post(struct mpi_envelopes *envelopes, const struct mpi_end *receive);
/* `flags` are of enum mpi_event_flag. Returns the number of its question, or 0 if it had a status. */
uint64_t mpi_envelopes_receive(struct mpi_envelopes *envelopes, const struct mpi_end *receive,
                               uint64_t called_at, uint64_t flags);
/* That many ends were only counted. */
void mpi_envelopes_count(struct mpi_envelopes *envelopes, const struct mpi_end *end, bool are_sends,
                         uint64_t count);
/* A receive has ended unseen. */
void mpi_envelopes_lapse(struct mpi_envelopes *envelopes, const struct mpi_end *receive);
void mpi_envelopes_cancel(struct mpi_envelopes *envelopes, const struct mpi_end *end);

/* After the last of those. Completes the counts. */
void mpi_envelopes_close(struct mpi_envelopes *envelopes);

/* The `settle` of struct mpi_receives. */
enum mpi_outcome mpi_envelopes_find(const void *state, uint64_t question, struct mpi_envelope *envelope);
