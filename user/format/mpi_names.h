/* How an archive names what it has of MPI. */
#pragma once

#include <string.h>

/* Properties of location groups. */
#define MPI_JOB_PROPERTY "mpi_job"
#define RANK_PROPERTY "rank"
#define PLACEHOLDER_PROPERTY "placeholder"

/* The system tree node of the placeholders. */
#define ELSEWHERE_NODE "[other nodes]"
#define ELSEWHERE_CLASS "elsewhere"
#define OTHER_RANKS "[other ranks]"
#define UNKNOWN_RANK "[unknown rank]"
/* More absent ranks share OTHER_RANKS, or a job's files would grow with the square of its size. */
#define OWN_PLACEHOLDERS_MAX 64

#define COMM_ATTRIBUTE "communicator"

/* Of the messages that a neighbourhood collective consists of. */
#define NEIGHBOURS_TAG 2147483647

/* The metric of messages that were only counted. Its other members are the bytes sent and received. */
#define FILTERED_MESSAGES "filtered::messages"

/* "MPI_Send", also for the symbol PMPI_Send. NULL for others, such as mpi_send_ and MPI_Send.cold. */
static inline const char *mpi_standard_name(const char *symbol)
{
    const char *name = symbol + (symbol[0] == 'P');
    const char *rest = strncmp(name, "MPI_", strlen("MPI_")) == 0 ? name + strlen("MPI_") : "";
    return *rest >= 'A' && *rest <= 'Z' && !strpbrk(rest, ".@+") ? name : NULL;
}
