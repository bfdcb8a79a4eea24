/* Collectives. Those between neighbours are recorded as the messages that they consist of. */
#include <stdlib.h>

#include "format/mpi_functions.h"
#include "format/mpi_names.h"
#include "preload/mpi/requests.h"
#include "preload/mpi/runner.h"

static struct mpi_event collective_on(const struct wrapped_call *call, const struct known_comm *comm)
{
    struct mpi_event event = comm->blank;
    int root = (int)argument(call, AT_ROOT);
    event.kind = MPI_COLLECTING;
    event.collective = call->function->variant;
    if (has(call, AT_ROOT) && root == abi.root)
        event.peer = (int32_t)event.rank;
    else if (has(call, AT_ROOT))
        comm_set_peer(comm, &event, root);
    return event;
}

static void describe_collective(struct wrapped_call *call)
{
    struct mpi_event event = collective_on(call, comm_find(HANDLE_COMM, handle_argument(call, AT_COMM)));
    describe_call(call, &event);
}

/* Between two groups, the root only sends or only receives, and the rest of its group does neither. */
static bool takes_part(const struct wrapped_call *call, const struct mpi_event *event, unsigned share)
{
    bool is_root = event->peer == (int32_t)event->rank;
    if (event->first_side && has(call, AT_ROOT) && (is_root || event->peer == MPI_NOBODY))
        return is_root && !(share & SHARE_OTHERS);
    return share & (is_root ? SHARE_ROOT : SHARE_OTHERS);
}

/* In place, a buffer has what the other side says. */
static uint64_t buffer_bytes(const struct wrapped_call *call, const struct known_comm *comm,
                             const struct mpi_event *event, enum mpi_side side)
{
    unsigned share = call->function->shares[side];
    if (!event->size || !takes_part(call, event, share))
        return 0;
    if (has(call, on_side(side, AT_BUFFER)) && argument(call, on_side(side, AT_BUFFER)) == abi.in_place)
        side = !side;
    if (!(share & SHARE_EACH))
        return part_bytes(call, side, comm->local_rank);
    bool scatters = event->collective == OTF2_COLLECTIVE_OP_REDUCE_SCATTER ||
                    event->collective == OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK;
    int parts = scatters ? comm->local_size : comm->peer_count;
    if (!has(call, on_side(side, AT_COUNTS)))
        return part_bytes(call, side, 0) * (uint64_t)parts;
    uint64_t bytes = 0;
    for (int i = 0; i < parts; i++)
        bytes += part_bytes(call, side, i);
    return bytes;
}

static void end_collective(struct wrapped_call *call)
{
    struct known_comm *comm = comm_of(call);
    struct mpi_event event = collective_on(call, comm);
    event.bytes = buffer_bytes(call, comm, &event, SIDE_SEND);
    event.other = buffer_bytes(call, comm, &event, SIDE_RECEIVE);
    operations_post(call, comm, &event, 1);
}

const struct call_decoder collective_decoder = {.describe = describe_collective, .succeeded = end_collective};

static void count_neighbours(word handle, int topology, int rank, int *sources, int *destinations)
{
    if (topology == abi.distributed_graph) {
        mpi.Dist_graph_neighbors_count(handle, sources, destinations, &(int){0});
        return;
    }
    if (topology == abi.cartesian)
        mpi.Cartdim_get(handle, sources);
    else if (topology == abi.graph)
        mpi.Graph_neighbors_count(handle, rank, sources);
    *destinations = *sources *= topology == abi.cartesian ? 2 : 1;
}

static void list_neighbours(word handle, int topology, int rank, int count, int *neighbours)
{
    if (topology == abi.graph)
        mpi.Graph_neighbors(handle, rank, count, neighbours);
    for (int i = 0; topology == abi.cartesian && i < count; i += 2)
        mpi.Cart_shift(handle, i / 2, 1, &neighbours[i], &neighbours[i + 1]);
}

/* False without memory. */
static bool read_neighbours(struct known_comm *comm)
{
    word handle = comm->entry.handle;
    int *counts = comm->neighbour_counts;
    int topology = MPI_UNDEFINED;
    mpi.Topo_test(handle, &topology);
    count_neighbours(handle, topology, comm->local_rank, &counts[SIDE_RECEIVE], &counts[SIDE_SEND]);
    /* The second halves take the weights. */
    int *sources = calloc(2 * (size_t)counts[SIDE_RECEIVE] + 1, sizeof(int));
    int *destinations = calloc(2 * (size_t)counts[SIDE_SEND] + 1, sizeof(int));
    if (!sources || !destinations) {
        free(sources);
        free(destinations);
        return false;
    }
    if (topology == abi.distributed_graph)
        mpi.Dist_graph_neighbors(handle, counts[SIDE_RECEIVE], sources, sources + counts[SIDE_RECEIVE],
                                 counts[SIDE_SEND], destinations, destinations + counts[SIDE_SEND]);
    list_neighbours(handle, topology, comm->local_rank, counts[SIDE_RECEIVE], sources);
    list_neighbours(handle, topology, comm->local_rank, counts[SIDE_SEND], destinations);
    comm->neighbours[SIDE_RECEIVE] = sources;
    comm->neighbours[SIDE_SEND] = destinations;
    return true;
}

static void describe_neighbours(struct wrapped_call *call)
{
    struct known_comm *comm = comm_find(HANDLE_COMM, handle_argument(call, AT_COMM));
    /* Afterwards, another thread may have freed it. */
    if (comm->blank.size && !comm->neighbours[SIDE_SEND])
        read_neighbours(comm);
    struct mpi_event event = comm->blank;
    event.kind = MPI_GIVEN;
    event.tag = MPI_ANY;
    describe_call(call, &event);
}

static void end_neighbours(struct wrapped_call *call)
{
    struct known_comm *comm = comm_of(call);
    if (!comm->blank.size || (!comm->neighbours[SIDE_SEND] && !read_neighbours(comm)))
        return;
    size_t count = (size_t)comm->neighbour_counts[SIDE_SEND] + (size_t)comm->neighbour_counts[SIDE_RECEIVE];
    struct mpi_event *events = scratch_reserve(&call->traced->thread->handles, (count + 1) * sizeof *events);
    struct mpi_event *event = events;
    for (enum mpi_side side = SIDE_SEND; events && side <= SIDE_RECEIVE; side++) {
        for (int i = 0; i < comm->neighbour_counts[side]; i++, event++) {
            *event = comm->blank;
            event->kind = side == SIDE_SEND ? MPI_SENDING : MPI_RECEIVING;
            event->flags |= side == SIDE_SEND ? 0 : EVENT_FROM_STATUS;
            event->tag = NEIGHBOURS_TAG;
            comm_set_peer(comm, event, comm->neighbours[side][i]);
            event->bytes = event->peer == MPI_NOBODY ? 0 : part_bytes(call, side, i);
        }
    }
    if (events)
        operations_post(call, comm, events, count);
}

const struct call_decoder neighbours_decoder = {.describe = describe_neighbours, .succeeded = end_neighbours};

DEFINE_RUNNER(collective)
