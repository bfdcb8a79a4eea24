/* The entries about MPI, beside those of its calls. */
#pragma once

#include "format/calls.h"
#include "mpi_records.h"

/* ENTRY_MPI */
enum mpi_field {
    MPI_IS_PROFILE,
    MPI_IS_THINNED,   /* the events are gone */
    MPI_IS_WHOLE_JOB, /* the command was the launcher, so no other recorder has the absent ranks */
};

/*
 * ENTRY_MPI_PROCESS; text: the name that the launcher gave its job. In the session's stream it is about a
 * process that was there at the start. A later one corrects an earlier one.
 */
enum mpi_process_field {
    PROCESS_PID,
    PROCESS_RANK,
    PROCESS_WORLD_SIZE, /* 0 when neither is known */
    PROCESS_LAUNCHER,
    PROCESS_IS_DECODED,
    PROCESS_IS_GUESS, /* it has only mapped an MPI library, and may be a rank's helper */
};

/* ENTRY_MPI_EVENT, as struct mpi_event. It comes before the entry that ends its call. */
enum mpi_event_field {
    EVENT_TID,
    EVENT_FUNCTION,
    EVENT_AGE, /* of its call */
    EVENT_KIND,
    EVENT_FLAGS,
    EVENT_COMM,
    EVENT_MAKER,
    EVENT_RANK,
    EVENT_SIZE,
    EVENT_PEER, /* zigzag */
    EVENT_TAG,  /* likewise */
    EVENT_BYTES,
    EVENT_REQUEST,
    EVENT_COLLECTIVE,
    EVENT_OTHER,
    EVENT_PEER_IN_WORLD,
    EVENT_FIRST_SIDE,
    /* With a count it is a total of that many, the first of which was posted EVENT_AGE ago. */
    EVENT_COUNT,
    EVENT_SIZE_BITS, /* of each one's bytes */
    EVENT_IDLE,      /* the time since the last */
    EVENT_FIELDS,
};
