/* One-sided communication. */
#include <stdlib.h>

#include "format/mpi_functions.h"
#include "preload/mpi/lives.h"

static struct known_comm *window_of(const struct wrapped_call *call)
{
    return comm_find(HANDLE_WINDOW, handle_argument(call, AT_COMM));
}

static void end_making(struct wrapped_call *call)
{
    struct known_comm *parent = comm_of(call);
    add_making(call, parent,
               comm_add_duplicate(HANDLE_WINDOW, pointed_handle(call, AT_MADE), MAKER_WINDOW, parent));
}

const struct call_decoder make_window_decoder = {.describe = describe_making, .succeeded = end_making};

static void end_freeing(struct wrapped_call *call)
{
    struct known_comm *window = find_freed(call, HANDLE_WINDOW);
    if (!window)
        return;
    struct mpi_event event = collective_of(window, OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
    operations_post(call, window, &event, 1);
    event.kind = MPI_WINDOW_FREED;
    add_event(call, &event);
    comm_forget(window);
}

const struct call_decoder free_window_decoder = {.prepare = note_freed, .succeeded = end_freeing};

/* The function's variant is the event's kind. Without a target, it is about all ranks. */
static struct mpi_event event_at_target(const struct wrapped_call *call)
{
    const struct known_comm *window = window_of(call);
    struct mpi_event event = window->blank;
    event.kind = call->function->variant;
    comm_set_peer(window, &event, has(call, AT_PEER) ? (int)argument(call, AT_PEER) : abi.any_source);
    return event;
}

static void describe_target(struct wrapped_call *call)
{
    struct mpi_event event = event_at_target(call);
    event.kind = MPI_GIVEN;
    event.tag = MPI_ANY;
    describe_call(call, &event);
}

static void end_access(struct wrapped_call *call)
{
    struct mpi_event event = event_at_target(call);
    if (event.peer == MPI_NOBODY)
        return;
    bool only_fetches = has(call, AT_COLOUR) && handle_argument(call, AT_COLOUR) == abi.no_operation;
    if (event.kind != MPI_GETTING && !only_fetches)
        event.bytes = part_bytes(call, SIDE_SEND, 0);
    if (event.kind == MPI_GETTING || has(call, on_side(SIDE_RECEIVE, AT_BUFFER)))
        event.other = part_bytes(call, SIDE_RECEIVE, 0);
    add_event(call, &event);
}

const struct call_decoder access_decoder = {.succeeded = end_access};

static void describe_fence(struct wrapped_call *call)
{
    struct mpi_event event = collective_of(window_of(call), OTF2_COLLECTIVE_OP_BARRIER);
    describe_call(call, &event);
}

static void end_fence(struct wrapped_call *call)
{
    operations_post(call, window_of(call), call_open(call->traced)->events, 1);
}

const struct call_decoder fence_decoder = {.describe = describe_fence, .succeeded = end_fence};

static void end_synchronizing(struct wrapped_call *call)
{
    struct mpi_event event = event_at_target(call);
    event.tag = has(call, AT_COLOUR) && (int)argument(call, AT_COLOUR) == abi.exclusive_lock;
    if (event.peer != MPI_NOBODY)
        add_event(call, &event);
}

const struct call_decoder synchronize_decoder = {.describe = describe_target, .succeeded = end_synchronizing};

/* The ranks in the window of the group's members, for free(). NULL for none. */
static int *list_peers(const struct wrapped_call *call, int *count)
{
    word group = handle_argument(call, AT_GROUP);
    word all = 0;
    mpi.Group_size(group, count);
    int *ranks = *count > 0 ? calloc(2 * (size_t)*count, sizeof *ranks) : NULL;
    if (!ranks || mpi.Win_get_group(handle_argument(call, AT_COMM), &all) != 0) {
        free(ranks);
        return NULL;
    }
    int *in_group = ranks + *count;
    for (int i = 0; i < *count; i++)
        in_group[i] = i;
    if (mpi.Group_translate_ranks(group, *count, in_group, all, ranks) != 0)
        *count = 0;
    mpi.Group_free(&all);
    return ranks;
}

/* A call that is only counted needs no peers: one event gives it its window. */
static void end_notifying(struct wrapped_call *call)
{
    struct mpi_event event = event_at_target(call);
    if (!has(call, AT_GROUP) || call_posting(call->traced)) {
        add_event(call, &event);
        return;
    }
    const struct known_comm *window = window_of(call);
    int count = 0;
    int *peers = list_peers(call, &count);
    for (int i = 0; peers && i < count; i++) {
        comm_set_peer(window, &event, peers[i]);
        if (event.peer >= 0)
            add_event(call, &event);
    }
    free(peers);
}

const struct call_decoder notify_decoder = {.describe = describe_target, .succeeded = end_notifying};
