#include "preload/mpi/abi.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "preload/symbols.h"

enum {
    VERSION_BYTES_MAX = 32768
};

struct mpi_constants abi;
struct mpi_queries mpi;

/* Also MVAPICH's, Intel's and Cray's. */
static const struct mpi_constants mpich = {
    .handle_bytes = 4,
    .status_bytes = 20,
    .status_source = 2,
    .world = 0x44000000,
    .self = 0x44000001,
    .no_comm = 0x04000000,
    .no_request = 0x2c000000,
    .no_type = 0x0c000000,
    .byte = 0x4c00010d,
    .no_operation = 0x5800000e,
    .no_status = 1,
    .in_place = (word)-1,
    .any_source = -2,
    .nobody = -1,
    .root = -3,
    .truncated = 14,
    .error_in_status = 17,
    .pending = 18,
    .thread_multiple = 3,
    .exclusive_lock = 234,
    .cartesian = 2,
    .graph = 1,
    .distributed_graph = 3,
    .read_only = 2,
    .write_only = 4,
    .creates = 1,
};

/* Its handles are the addresses of variables. */
static const struct mpi_constants open_mpi = {
    .handle_bytes = 8,
    .status_bytes = 24,
    .in_place = 1,
    .any_source = -1,
    .nobody = -2,
    .root = -4,
    .truncated = 15,
    .error_in_status = 18,
    .pending = 19,
    .thread_multiple = 3,
    .exclusive_lock = 1,
    .cartesian = 1,
    .graph = 2,
    .distributed_graph = 3,
    .read_only = 2,
    .write_only = 4,
    .creates = 1,
};

/* Of MPI 5. */
static const struct mpi_constants standard = {
    .handle_bytes = 8,
    .status_bytes = 32,
    .world = 0x101,
    .self = 0x102,
    .no_comm = 0x100,
    .no_request = 0x180,
    .no_type = 0x200,
    .byte = 0x247,
    .no_operation = 0x3d,
    .in_place = 1,
    .any_source = -1,
    .nobody = -3,
    .root = -4,
    .truncated = 15,
    .error_in_status = 19,
    .pending = 18,
    .thread_multiple = 4096,
    .exclusive_lock = 301,
    .cartesian = 211,
    .graph = 212,
    .distributed_graph = 213,
    .read_only = 16,
    .write_only = 256,
    .creates = 2,
};

#define FIND(name) (mpi.name = symbols_find_next("PMPI_" #name))

static bool find_queries(void)
{
    FIND(Group_from_session_pset);
    return FIND(Query_thread) && FIND(Error_class) && FIND(Type_size_x) && FIND(Get_count) &&
           FIND(Get_elements_x) && FIND(Test_cancelled) && FIND(Comm_test_inter) && FIND(Comm_group) &&
           FIND(Comm_remote_group) && FIND(Group_size) && FIND(Group_rank) && FIND(Group_translate_ranks) &&
           FIND(Group_free) && FIND(Topo_test) && FIND(Cartdim_get) && FIND(Cart_shift) &&
           FIND(Graph_neighbors_count) && FIND(Graph_neighbors) && FIND(Dist_graph_neighbors_count) &&
           FIND(Dist_graph_neighbors) && FIND(Win_get_group);
}

/* A program may have its own copy of the library's variable, and then that is the one. */
static word find_variable(const char *name)
{
    void *copy = dlsym(RTLD_DEFAULT, name);
    return (word)(copy ? copy : symbols_find_next(name));
}

static bool take_open_mpi(void)
{
    struct mpi_constants found = open_mpi;
    if (!(found.world = find_variable("ompi_mpi_comm_world")) ||
        !(found.self = find_variable("ompi_mpi_comm_self")) ||
        !(found.no_comm = find_variable("ompi_mpi_comm_null")) ||
        !(found.no_request = find_variable("ompi_request_null")) ||
        !(found.no_type = find_variable("ompi_mpi_datatype_null")) ||
        !(found.byte = find_variable("ompi_mpi_byte")) ||
        !(found.no_operation = find_variable("ompi_mpi_op_no_op")))
        return false;
    abi = found;
    return true;
}

static bool is_of_mpich(void)
{
    int (*get_version)(char *, int *) = symbols_find_next("PMPI_Get_library_version");
    char *version = get_version ? calloc(1, VERSION_BYTES_MAX) : NULL;
    bool is_known =
        version && get_version(version, &(int){0}) == 0 &&
        (strstr(version, "MPICH") || strstr(version, "MVAPICH") || strstr(version, "Intel(R) MPI"));
    free(version);
    return is_known;
}

const void *abi_detect(void)
{
    const void *code = symbols_find_next("PMPI_Init");
    if (!code || !find_queries())
        return code ? code : symbols_find_next("MPI_Init");
    int (*get_abi_version)(int *, int *) = symbols_find_next("PMPI_Abi_get_version");
    int major = -1;
    if (get_abi_version)
        get_abi_version(&major, &(int){0});
    /* Before it was settled, libraries of that name had drafts of the standard ABI. */
    if (major == 1)
        abi = standard;
    else if (major < 0 && !strstr(symbols_file_of(code), "libmpi_abi") && !take_open_mpi() && is_of_mpich())
        abi = mpich;
    return code;
}

uint64_t status_bytes(const void *status)
{
    int small = 0;
    int64_t large = 0;
    mpi.Get_count(status, abi.byte, &small);
    if (small >= 0)
        return (uint64_t)small;
    mpi.Get_elements_x(status, abi.byte, &large);
    return large > 0 ? (uint64_t)large : 0;
}
