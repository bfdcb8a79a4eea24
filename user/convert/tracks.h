/*
 * The events of each thread and CPU, set aside until all are known. OTF2 takes megabytes and a descriptor for
 * each location that is being written; through tracks, they are written a few at a time.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum track_event_kind {
    TRACK_SAMPLE, /* subject: a stack; detail: its period, or 0 */
    TRACK_ENTER,  /* a context */
    TRACK_LEAVE,  /* a context; the waker's tid, or 0 */
    TRACK_CPU,    /* its number */
    TRACK_CREATE, /* the new thread's sequence number */
    TRACK_RENAME, /* a string */
    TRACK_EXEC,   /* a string */

    /* As the first three, with a pending context as the subject. */
    TRACK_PENDING_SAMPLE,
    TRACK_PENDING_ENTER,
    TRACK_PENDING_LEAVE,

    /* These three are no events, but belong to the next one, which has the same time. */
    TRACK_ATTRIBUTE,         /* an attribute; its value */
    TRACK_PENDING_ATTRIBUTE, /* an attribute; a pending context */
    TRACK_OPERAND,           /* nothing; a value */

    TRACK_METRIC, /* a metric, with an operand for each member */

    /*
     * In the order of enum mpi_event_kind. Subject: a communicator or NO_REFERENCE; detail: a request or 0.
     * Operands: peer, tag and bytes, then a receive's question; or root, operation, and bytes sent and
     * received.
     */
    TRACK_MPI_SENDING,
    TRACK_MPI_RECEIVING,
    TRACK_MPI_COLLECTING,
    TRACK_MPI_SENT,
    TRACK_MPI_RECEIVED,
    TRACK_MPI_COLLECTED,
    TRACK_MPI_CANCELLED,
    /* Subject: a window's communicator; detail: an enum rma_record. Operands: the record's further arguments.
     */
    TRACK_RMA,

    /* Each of these has an I/O handle as its subject. The operands are the further arguments of OTF2's
     * record. */
    TRACK_IO_CREATE,
    TRACK_IO_DESTROY,
    TRACK_IO_DUPLICATE,
    TRACK_IO_SEEK,
    TRACK_IO_BEGIN,
    TRACK_IO_ISSUED,
    TRACK_IO_COMPLETE,
    TRACK_IO_CANCELLED,
};

enum rma_record {
    RMA_CREATE,
    RMA_DESTROY,
    RMA_FENCE_BEGIN,
    RMA_FENCE_END,
    RMA_PUT,
    RMA_GET,
    RMA_ATOMIC,
    RMA_COMPLETE,
    RMA_LOCK,
    RMA_UNLOCK,
    RMA_NOTIFY_OUT,
    RMA_NOTIFY_IN,
};

struct track_event {
    uint64_t time;
    enum track_event_kind kind;
    uint32_t subject;
    uint64_t detail;
};

/* All zeros is an empty track. */
struct track {
    uint8_t *bytes;
    uint32_t used;
    uint32_t capacity;
    uint32_t first_chunk; /* counted from 1 */
    uint32_t last_chunk;
    uint64_t last_time;
};

struct track_store;

/* What does not fit in memory goes to a nameless file in `folder`. */
struct track_store *track_store_new(const char *folder);
void track_store_free(struct track_store *store);
/* 0, or the errno of the first failure. */
int track_store_error(const struct track_store *store);

/* Times must not decrease. */
void track_add(struct track_store *store, struct track *track, struct track_event event);
/* Frees the track's memory. Required before it is replayed. */
void track_close(struct track_store *store, struct track *track);

enum {
    TRACK_BATCH_MAX = 64
};

typedef void (*track_visitor)(void *context, const struct track_event *events, size_t count);

/* Threads may replay at once, when nothing is being added. */
void track_replay(struct track_store *store, const struct track *track, track_visitor visit, void *context);

/* How much of all tracks has been replayed, from 0 to 1. */
double track_store_progress(const struct track_store *store);
