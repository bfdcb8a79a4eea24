/* The entries about MPI, beside those of its calls. */
#pragma once

#include "format/calls.h"
#include "mpi_records.h"

/* ENTRY_MPI */
enum mpi_field {
    MPI_IS_PROFILE,
    MPI_IS_THINNED, /* the events are gone */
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
};

/* ENTRY_MPI_EVENT, as struct mpi_event. It comes before the entry that begins or ends its call. */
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
};
