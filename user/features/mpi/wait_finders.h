/* The rules for each family of waits. They are the parts of wait_states_find(). */
#pragma once

#include "features/mpi/wait_states.h"

/* That `call`, which may be MPI_NONE, waited until `late_call` was entered; unless it has a longer wait. */
void wait_states_note(struct wait_states *states, enum wait_kind kind, uint32_t comm, uint32_t call,
                      uint32_t late_call);

/* A collective_found whose `self` is the struct wait_states. */
void waits_find_in_collective(void *self, const struct trace_comm *comm, const GPtrArray *parts);

/* Both sort the epochs. */
void waits_find_in_locks(struct wait_states *states, GArray *epochs);
void waits_find_in_active_epochs(struct wait_states *states, GArray *epochs);
