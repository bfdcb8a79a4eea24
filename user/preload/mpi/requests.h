/* Operations from their beginning to their end, which is in the same call or in one that completes a request.
 */
#pragma once

#include "preload/mpi/call.h"

/*
 * After the call has succeeded. The events are MPI_SENDING, MPI_RECEIVING or MPI_COLLECTING, and those with
 * MPI_NOBODY as the peer of a message are left out.
 */
void operations_post(struct wrapped_call *call, struct known_comm *comm, const struct mpi_event *events,
                     size_t count);

/* Gives a receive what has arrived. */
void status_read(const void *status, const struct known_comm *comm, struct mpi_event *event);

/* Whether an error still took its message out of the queue. */
bool is_truncation(int error);
