/*
 * Communicators, and the windows and files that are made on them. All members arrive at the same identity
 * without a word between them: they have the same list of members, and make such communicators in one order.
 */
#pragma once

#include "mpi_records.h"
#include "preload/mpi/handles.h"
#include "preload/settings.h"

struct known_comm {
    struct handle_entry entry;
    unsigned references;
    struct mpi_event blank; /* an event on it, with nothing else filled in */
    uint64_t children;
    int local_rank;
    int local_size;
    int peer_count;     /* in the group that peers are counted in */
    int first_peer;     /* where that begins among `members` */
    int *members;       /* ranks in the world; NULL where they are the same */
    int *neighbours[2]; /* by enum mpi_side; NULL until they are needed */
    int neighbour_counts[2];
    uint64_t file;        /* its number in the process */
    uint64_t split_since; /* of the file's split collective, as call_posting() gave it */
    struct preload_file *introduction;
    uint64_t introduced_by; /* the last thread that did so */
};

/* The world is that of MPI_Init, or else the session's. 0 when neither is known. */
void comms_use_world(bool is_usable);
void comms_use_session(word session, bool is_usable);
void comms_read_world(uint32_t *rank, uint32_t *size);

/* Never NULL: for an unknown handle, one without an identity. */
struct known_comm *comm_find(enum handle_kind kind, word handle);

/* After a call has succeeded on it, so that it is safe to ask about one that was not seen to be made. */
struct known_comm *comm_learn(word handle);

/* `origin` tells it from the others with the same members. */
struct known_comm *comm_add(word handle, enum comm_maker maker, uint64_t origin);
struct known_comm *comm_add_duplicate(enum handle_kind kind, word handle, enum comm_maker maker,
                                      struct known_comm *parent);

/* The next origin for a child that all of the parent's members make together. */
uint64_t comm_next_child(struct known_comm *parent);

void comm_forget(struct known_comm *comm);
struct known_comm *comm_retain(struct known_comm *comm);
void comm_release(struct known_comm *comm);

uint64_t stir(uint64_t hash, uint64_t value);

/* From the library's number for a rank, a wildcard or no rank at all. */
static ALWAYS_INLINE void comm_set_peer(const struct known_comm *comm, struct mpi_event *event, int peer)
{
    bool is_member = peer >= 0 && peer < comm->peer_count;
    event->peer = is_member ? comm->first_peer + peer : peer == abi.nobody ? MPI_NOBODY : MPI_ANY;
    event->peer_in_world = is_member && comm->members ? (uint32_t)comm->members[event->peer] + 1 : 0;
}
