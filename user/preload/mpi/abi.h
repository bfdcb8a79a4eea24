/*
 * The MPI library of this process, which is known only at run time. Its handles are integers or pointers, so
 * every argument is carried as a word, and the library is asked through its public functions alone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t word;

enum {
    MPI_UNDEFINED = -32766,
    STATUS_BYTES_MAX = 32,
};

struct mpi_constants {
    size_t handle_bytes; /* 0 when the ABI is not known */
    size_t status_bytes;
    size_t status_source; /* the index of that integer; the tag and the error follow */
    word world, self, no_comm, no_request, no_type, byte, no_operation;
    word no_status, in_place;
    int any_source, nobody, root;
    int truncated, error_in_status, pending;
    int thread_multiple, exclusive_lock, cartesian, graph, distributed_graph;
    int read_only, write_only, creates;
};

struct mpi_queries {
    int (*Query_thread)(int *level);
    int (*Error_class)(int error, int *class);
    int (*Type_size_x)(word type, int64_t *bytes);
    int (*Get_count)(const void *status, word type, int *count);
    int (*Get_elements_x)(const void *status, word type, int64_t *count);
    int (*Test_cancelled)(const void *status, int *is_cancelled);
    int (*Comm_test_inter)(word comm, int *is_inter);
    int (*Comm_group)(word comm, word *group);
    int (*Comm_remote_group)(word comm, word *group);
    int (*Group_size)(word group, int *size);
    int (*Group_rank)(word group, int *rank);
    int (*Group_translate_ranks)(word group, int count, const int *ranks, word other, int *translated);
    int (*Group_free)(word *group);
    int (*Win_get_group)(word window, word *group);
    int (*Topo_test)(word comm, int *topology);
    int (*Cartdim_get)(word comm, int *dimensions);
    int (*Cart_shift)(word comm, int dimension, int distance, int *source, int *destination);
    int (*Graph_neighbors_count)(word comm, int rank, int *count);
    int (*Graph_neighbors)(word comm, int rank, int room, int *neighbours);
    int (*Dist_graph_neighbors_count)(word comm, int *sources, int *destinations, int *is_weighted);
    int (*Dist_graph_neighbors)(word comm, int source_room, int *sources, int *source_weights,
                                int destination_room, int *destinations, int *destination_weights);
    int (*Group_from_session_pset)(word session, const char *name, word *group); /* NULL before MPI 4 */
};

extern struct mpi_constants abi;
extern struct mpi_queries mpi;

/* Before MPI_Init too. Returns an address in the library's code, or NULL when there is no library. */
const void *abi_detect(void);

static inline void *as_pointer(word argument)
{
    return (void *)argument; // NOLINT(performance-no-int-to-ptr)
}

static inline word as_handle(word argument)
{
    return abi.handle_bytes == sizeof(uint32_t) ? (uint32_t)argument : argument;
}

static inline word handle_at(const void *handles, size_t index)
{
    return abi.handle_bytes == sizeof(uint32_t) ? ((const uint32_t *)handles)[index]
                                                : ((const word *)handles)[index];
}

/* A null type is an error that the program's own call is to meet, not ours. */
static inline uint64_t bytes_of(int64_t count, word type)
{
    int64_t each = 0;
    if (count > 0 && type && type != abi.no_type)
        mpi.Type_size_x(type, &each);
    return each > 0 ? (uint64_t)count * (uint64_t)each : 0;
}

uint64_t status_bytes(const void *status);
