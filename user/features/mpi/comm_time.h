/* The time and bytes of each rank's MPI calls, by communicator. A call counts for the first one that it uses.
 */
#pragma once

#include "features/mpi/mpi_time.h"

struct comm_time {
    struct rows usages; /* of struct mpi_usage, with `comm` in place of region and context */

    struct mpi_time *time;
    const struct trace_comm *comm; /* of the open call */
    GHashTable *requests;          /* the thread's open ones */
    struct posted_request *posted; /* by the open call, which does not tell its communicator */
};

/* Walk with the `struct comm_time` as `self`, as a client after that of `time`. */
void comm_time_init(struct comm_time *comms, struct mpi_time *time);
extern const struct walker_visitor comm_time_visitor;
void comm_time_clear(struct comm_time *comms);

/* Its world ranks as --rank takes them, such as "0-2,5"; the groups of an intercommunicator with " | ". */
char *comm_list_members(const struct trace_comm *comm);
