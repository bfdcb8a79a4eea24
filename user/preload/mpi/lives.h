/* What the makers of communicators, windows and files share. */
#pragma once

#include "preload/mpi/requests.h"

/* The collective in which a communicator's members make or free something; it begins with MPI_COLLECTING. */
struct mpi_event collective_of(const struct known_comm *comm, unsigned operation);

/* A decoder's `describe`, for a call that makes something on its communicator. */
void describe_making(struct wrapped_call *call);

/* Adds the call's collective on the parent, and the event that introduces the child. */
void add_making(struct wrapped_call *call, struct known_comm *parent, const struct known_comm *made);

/* A decoder's `prepare`, for a call that frees the handle that it points to. */
void note_freed(struct wrapped_call *call);

/* What that handle stood for when the call began; NULL when that is not known. */
struct known_comm *find_freed(const struct wrapped_call *call, enum handle_kind kind);
