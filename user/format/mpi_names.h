/* How an archive names what it has of MPI. */
#pragma once

/* Properties of location groups. */
#define MPI_JOB_PROPERTY "mpi_job"
#define RANK_PROPERTY "rank"
#define PLACEHOLDER_PROPERTY "placeholder"

/* The system tree node of the placeholders. */
#define ELSEWHERE_NODE "[other nodes]"
#define ELSEWHERE_CLASS "elsewhere"
#define UNKNOWN_RANK "[unknown rank]"
