#include "preload/mpi/requests.h"

#include <stdlib.h>
#include <string.h>

#include "preload/mpi/runner.h"

struct known_request {
    struct handle_entry entry;
    struct known_comm *comm;
    uint64_t since; /* as call_posting() gave it */
    bool is_persistent;
    bool is_active;
    bool may_be_cancelled;
    size_t count;
    struct mpi_event events[]; /* each as it begins */
};

static uint64_t last_request;
static struct known_request *spares; /* for one event, linked by their entries */

void status_read(const void *status, const struct known_comm *comm, struct mpi_event *event)
{
    if (!status || (event->flags & EVENT_FROM_STATUS) || event->ignores_status)
        return;
    const int *fields = (const int *)status + abi.status_source;
    comm_set_peer(comm, event, fields[0]);
    event->tag = fields[1];
    event->bytes = status_bytes(status);
    event->flags |= EVENT_FROM_STATUS;
}

RARE bool is_truncation(int error)
{
    int class = 0;
    return mpi.Error_class(error, &class) == 0 && class == abi.truncated;
}

static bool is_void(const struct mpi_event *event)
{
    return event->kind != MPI_COLLECTING && event->peer == MPI_NOBODY;
}

static void end_operation(struct wrapped_call *call, const struct known_comm *comm, struct mpi_event event,
                          const void *status, uint64_t since)
{
    if (event.kind == MPI_RECEIVING)
        status_read(status, comm, &event);
    event.kind += MPI_SENT - MPI_SENDING;
    call_add_event(call->traced, &event, since);
}

static void run_operations(struct wrapped_call *call, const struct known_comm *comm,
                           const struct mpi_event *events, size_t count)
{
    for (const struct mpi_event *event = events; event < events + count; event++)
        if (event->kind == MPI_SENDING && !is_void(event))
            add_event(call, event);
    for (const struct mpi_event *event = events; event < events + count; event++)
        if (event->kind != MPI_SENDING && !is_void(event))
            end_operation(call, comm, *event, call->statuses, call_posting(call->traced));
}

static void start(struct wrapped_call *call, struct known_request *request)
{
    request->is_active = true;
    request->may_be_cancelled = false;
    request->since = call_posting(call->traced);
    for (struct mpi_event *event = request->events; event < request->events + request->count; event++) {
        event->request = ++last_request;
        if (!is_void(event))
            add_event(call, event);
    }
}

static struct known_request *new_request(size_t count)
{
    struct known_request *request = count == 1 ? spares : NULL;
    if (!request)
        return malloc(sizeof *request + count * sizeof *request->events);
    spares = (struct known_request *)request->entry.next;
    return request;
}

static void forget(struct known_request *request)
{
    handles_remove(&request->entry);
    comm_release(request->comm);
    if (request->count != 1) {
        free(request);
        return;
    }
    request->entry.next = (struct handle_entry *)spares;
    spares = request;
}

void operations_post(struct wrapped_call *call, struct known_comm *comm, const struct mpi_event *events,
                     size_t count)
{
    if (!has(call, AT_REQUESTS)) {
        run_operations(call, comm, events, count);
        return;
    }
    struct known_request *request = new_request(count);
    if (!request) {
        counter_add(&call->traced->thread->ring.memory->lost, count);
        return;
    }
    request->comm = comm_retain(comm);
    request->is_persistent = call->function->traits & TRAIT_PERSISTENT;
    request->is_active = false;
    request->count = count;
    for (size_t i = 0; i < count; i++)
        request->events[i] = events[i];
    handles_add(&request->entry, HANDLE_REQUEST, pointed_handle(call, AT_REQUESTS));
    if (!request->is_persistent)
        start(call, request);
}

static size_t request_count(const struct wrapped_call *call)
{
    int count = has(call, AT_NUMBER) ? (int)argument(call, AT_NUMBER) : 1;
    return count > 0 && argument(call, AT_REQUESTS) ? (size_t)count : 0;
}

static struct known_request *find(const struct wrapped_call *call, size_t index)
{
    return call->requests && index < request_count(call)
               ? handles_find(HANDLE_REQUEST, handle_at(call->requests, index), call->known_up_to)
               : NULL;
}

/* The call puts MPI_REQUEST_NULL in the place of those that it frees. */
static void copy_requests(struct wrapped_call *call)
{
    size_t bytes = request_count(call) * abi.handle_bytes;
    const void *given = as_pointer(argument(call, AT_REQUESTS));
    void *copy = scratch_reserve(&call->traced->thread->handles, bytes + 1);
    call->requests = copy;
    if (copy && bytes == abi.handle_bytes)
        *(word *)copy = handle_at(given, 0);
    else if (copy && bytes)
        memcpy(copy, given, bytes);
}

static void start_all(struct wrapped_call *call)
{
    for (size_t i = 0; i < request_count(call); i++) {
        struct known_request *request = find(call, i);
        if (!request)
            continue;
        /* Open MPI may start a copy, if the last operation is still under way inside. */
        word now = handle_at(as_pointer(argument(call, AT_REQUESTS)), i);
        if (now != request->entry.handle) {
            handles_remove(&request->entry);
            handles_add(&request->entry, HANDLE_REQUEST, now);
        }
        start(call, request);
    }
}

const struct call_decoder start_decoder = {.prepare = copy_requests, .succeeded = start_all};

static bool has_one_status(const struct wrapped_call *call)
{
    return !has(call, AT_NUMBER) || (has(call, AT_LIST) && !has(call, AT_LIST_LENGTH));
}

static void prepare_completion(struct wrapped_call *call)
{
    copy_requests(call);
    supply_statuses(call, has_one_status(call) ? 1 : request_count(call));
}

static void describe_completion(struct wrapped_call *call)
{
    const struct known_request *request = request_count(call) == 1 ? find(call, 0) : NULL;
    if (!request || !request->is_active || request->count != 1)
        return;
    describe_call(call, request->events);
    call_open(call->traced)->events[0].kind = MPI_GIVEN;
}

static void complete(struct wrapped_call *call, struct known_request *request, const void *status,
                     bool has_failed)
{
    int is_cancelled = has_failed;
    if (request->is_active && request->may_be_cancelled && status && !has_failed)
        mpi.Test_cancelled(status, &is_cancelled);
    for (size_t i = 0; request->is_active && i < request->count; i++) {
        struct mpi_event *event = &request->events[i];
        if (is_void(event))
            continue;
        if (!is_cancelled) {
            end_operation(call, request->comm, *event, status, request->since);
            continue;
        }
        struct mpi_event cancelled = *event;
        cancelled.flags |= event->kind == MPI_SENDING ? EVENT_OF_SEND : 0;
        cancelled.kind = MPI_CANCELLED;
        call_add_event(call->traced, &cancelled, request->since);
    }
    request->is_active = false;
    if (!request->is_persistent)
        forget(request);
}

/* The error of one of the call's requests; abi.pending for one that has not ended. */
static int error_of(const struct wrapped_call *call, size_t index, const void *status)
{
    int class = 0;
    if (call->result == 0)
        return 0;
    mpi.Error_class(call->result, &class);
    if (class == abi.error_in_status && status)
        return ((const int *)status)[abi.status_source + 2];
    bool is_freed = handle_at(as_pointer(argument(call, AT_REQUESTS)), index) == abi.no_request;
    return is_freed || class == abi.truncated ? call->result : abi.pending;
}

static void complete_all(struct wrapped_call *call)
{
    const int *indices = as_pointer(argument(call, AT_LIST));
    const int *length = as_pointer(argument(call, AT_LIST_LENGTH));
    int count = length ? *length : indices ? 1 : (int)request_count(call);
    for (int i = 0; i < count && (size_t)i < request_count(call); i++) {
        size_t index = (size_t)(indices ? indices[i] : i);
        struct known_request *request = find(call, index);
        const void *status =
            call->statuses ? (const char *)call->statuses + (size_t)i * abi.status_bytes : NULL;
        int error = request ? error_of(call, index, status) : abi.pending;
        if (error != abi.pending)
            complete(call, request, status, error && !is_truncation(error));
    }
}

const struct call_decoder completion_decoder = {prepare_completion, describe_completion, complete_all,
                                                complete_all};

static void note_cancel(struct wrapped_call *call)
{
    struct known_request *request = find(call, 0);
    if (request)
        request->may_be_cancelled = true;
}

const struct call_decoder cancel_decoder = {.prepare = copy_requests, .succeeded = note_cancel};

/* A send goes on by itself. What a receive gets, nobody will know. */
static void give_up(struct wrapped_call *call)
{
    struct known_request *request = find(call, 0);
    for (size_t i = 0; request && request->is_active && i < request->count; i++) {
        struct mpi_event event = request->events[i];
        event.kind = event.kind == MPI_SENDING   ? MPI_SENT
                     : request->may_be_cancelled ? MPI_CANCELLED
                                                 : MPI_LAPSED;
        if (!is_void(&event))
            call_add_event(call->traced, &event, request->since);
    }
    if (request)
        forget(request);
}

const struct call_decoder free_request_decoder = {.prepare = copy_requests, .succeeded = give_up};

DEFINE_RUNNER(completion)
