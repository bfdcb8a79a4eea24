/* The least that a preloaded PMPI tracer does: two readings of the clock and a record in memory for each
 * call. */
#include <mpi.h>

#include "../workloads/workload.h"

enum {
    RECORDS = 1 << 16
};

static volatile struct {
    long long begin, end;
    int peer, bytes;
} records[RECORDS];
static unsigned next;

static int note(long long begin, int result, int peer, int count, MPI_Datatype type)
{
    int each = 0;
    if (count)
        PMPI_Type_size(type, &each);
    unsigned slot = next++ % RECORDS;
    records[slot].begin = begin;
    records[slot].end = clock_ns(CLOCK_MONOTONIC);
    records[slot].peer = peer;
    records[slot].bytes = count * each;
    return result;
}

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
    long long begin = clock_ns(CLOCK_MONOTONIC);
    return note(begin, PMPI_Send(buffer, count, type, peer, tag, comm), peer, count, type);
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    long long begin = clock_ns(CLOCK_MONOTONIC);
    return note(begin, PMPI_Irecv(buffer, count, type, peer, tag, comm, request), peer, count, type);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    long long begin = clock_ns(CLOCK_MONOTONIC);
    return note(begin, PMPI_Wait(request, status), 0, 0, MPI_DATATYPE_NULL);
}

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Status *status)
{
    long long begin = clock_ns(CLOCK_MONOTONIC);
    return note(begin, PMPI_Recv(buffer, count, type, peer, tag, comm, status), peer, count, type);
}

int MPI_Test(MPI_Request *request, int *is_done, MPI_Status *status)
{
    long long begin = clock_ns(CLOCK_MONOTONIC);
    return note(begin, PMPI_Test(request, is_done, status), 0, 0, MPI_DATATYPE_NULL);
}
