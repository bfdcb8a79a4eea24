/* Sends, receives and probes. */
#include <stdlib.h>

#include "preload/mpi/requests.h"
#include "preload/mpi/runner.h"

/* What a matching probe has taken out of the queue. */
struct known_message {
    struct handle_entry entry;
    struct mpi_event event;
};

static bool has_side(const struct wrapped_call *call, enum mpi_side side)
{
    return has(call, on_side(side, AT_PEER));
}

static void fill_envelope(const struct wrapped_call *call, const struct known_comm *comm, enum mpi_side side,
                          struct mpi_event *event)
{
    int tag = (int)argument(call, on_side(side, AT_TAG));
    *event = comm->blank;
    event->kind = side == SIDE_SEND ? MPI_SENDING : MPI_RECEIVING;
    event->tag = tag < 0 ? MPI_ANY : tag;
    comm_set_peer(comm, event, (int)argument(call, on_side(side, AT_PEER)));
}

static void fill_sides(struct wrapped_call *call, const struct known_comm *comm)
{
    struct preload_open_call *open = call_open(call->traced);
    open->event_count = 0;
#pragma GCC unroll 2
    for (enum mpi_side side = SIDE_SEND; side <= SIDE_RECEIVE; side++) {
        if (!has_side(call, side))
            continue;
        struct mpi_event *event = &open->events[open->event_count++];
        fill_envelope(call, comm, side, event);
        /* A status will tell what has arrived. */
        if (event->peer != MPI_NOBODY && (side == SIDE_SEND || !has(call, AT_STATUSES)))
            event->bytes = part_bytes(call, side, 0);
    }
}

static void prepare_transfer(struct wrapped_call *call)
{
    supply_statuses(call, 1);
    if (has(call, AT_MESSAGE))
        call->freed = pointed_handle(call, AT_MESSAGE);
}

static void describe_transfer(struct wrapped_call *call)
{
    call->comm = comm_find(HANDLE_COMM, handle_argument(call, AT_COMM));
    fill_sides(call, call->comm);
}

static void receive_message(struct wrapped_call *call)
{
    struct known_message *message = handles_find(HANDLE_MESSAGE, call->freed, call->known_up_to);
    if (!message)
        return;
    operations_post(call, call->comm, &message->event, 1);
    handles_remove(&message->entry);
    free(message);
}

static void end_transfer(struct wrapped_call *call)
{
    struct preload_open_call *open = call_open(call->traced);
    if (has(call, AT_MESSAGE)) {
        receive_message(call);
        return;
    }
    if (!call->comm->blank.size)
        fill_sides(call, call->comm = comm_of(call));
    struct mpi_event *last = &open->events[open->event_count - 1];
    if (call->function->action == ACTION_PARTITION) {
        last->bytes *= (uint32_t)argument(call, AT_NUMBER);
        last->flags |= last->kind == MPI_RECEIVING ? EVENT_FROM_STATUS : 0;
    }
    /* MPICH leaves the status of MPI_Isendrecv empty. */
    last->ignores_status = open->event_count == 2 && has(call, AT_REQUESTS);
    operations_post(call, call->comm, open->events, open->event_count);
}

static void fail_transfer(struct wrapped_call *call)
{
    if (has(call, AT_STATUSES) && is_truncation(call->result))
        end_transfer(call);
}

const struct call_decoder transfer_decoder = {prepare_transfer, describe_transfer, end_transfer,
                                              fail_transfer};

static void prepare_probe(struct wrapped_call *call)
{
    if (has(call, AT_MESSAGE))
        supply_statuses(call, 1);
}

static void describe_probe(struct wrapped_call *call)
{
    struct mpi_event event;
    if (!has(call, AT_COMM))
        return;
    fill_envelope(call, comm_find(HANDLE_COMM, handle_argument(call, AT_COMM)), SIDE_RECEIVE, &event);
    describe_call(call, &event);
}

static void end_probe(struct wrapped_call *call)
{
    struct known_message *message = has(call, AT_MESSAGE) ? malloc(sizeof *message) : NULL;
    if (!message)
        return;
    const struct known_comm *comm = comm_of(call);
    fill_envelope(call, comm, SIDE_RECEIVE, &message->event);
    if (message->event.peer != MPI_NOBODY)
        status_read(call->statuses, comm, &message->event);
    handles_add(&message->entry, HANDLE_MESSAGE, pointed_handle(call, AT_MESSAGE));
}

const struct call_decoder probe_decoder = {
    .prepare = prepare_probe, .describe = describe_probe, .succeeded = end_probe};

DEFINE_RUNNER(transfer)
DEFINE_RUNNER(probe)
