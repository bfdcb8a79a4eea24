/* The beginning and the end of a rank, and of its communicators. */
#include "preload/mpi/lives.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/launcher_variables.h"
#include "format/mpi_functions.h"

/* Sessions, and the world of MPI_Init. The library shuts down with the last of them. */
static unsigned open_instances;

/* Hydra gives its job no name. Its proxy made the socket that the rank has inherited. */
static uint32_t find_launcher(void)
{
    const char *descriptor = getenv("PMI_FD");
    struct ucred maker = {0};
    socklen_t size = sizeof maker;
    if (descriptor)
        getsockopt((int)strtol(descriptor, NULL, 10), SOL_SOCKET, SO_PEERCRED, &maker, &size);
    return (uint32_t)maker.pid;
}

static void introduce_process(struct wrapped_call *call)
{
    struct preload_process *record =
        ring_reserve(&call->traced->thread->ring, (struct preload_header){.time = call->traced->begin,
                                                                          .kind = PRELOAD_PROCESS,
                                                                          .bytes = sizeof *record});
    if (!record)
        return;
    struct mpi_process_record *process = &record->process;
    *process = (struct mpi_process_record){.launcher = find_launcher()};
    for (char **text = environ; text && *text; text++)
        for (int i = 0; i < LAUNCHER_VARIABLES; i++)
            if (strncmp(*text, launcher_variables[i], strlen(launcher_variables[i])) == 0)
                strncpy(process->variables[i], *text, MPI_VARIABLE_BYTES - 1);
    comms_read_world(&process->rank, &process->size);
    ring_publish(&call->traced->thread->ring);
}

static void end_init(struct wrapped_call *call)
{
    int level = 0;
    open_instances++;
    if (abi.handle_bytes) {
        comms_use_world(true);
        comm_learn(abi.world);
        comm_learn(abi.self);
        if (mpi.Query_thread(&level) != 0 || level == abi.thread_multiple)
            mpi_call_expect_threads();
    }
    introduce_process(call);
}

const struct call_decoder init_decoder = {.succeeded = end_init};

static void end_init_session(struct wrapped_call *call)
{
    open_instances++;
    comms_use_session(pointed_handle(call, AT_MADE), true);
    introduce_process(call);
}

/* Each session has its own level of threading. */
static void expect_threads(__attribute__((unused)) struct wrapped_call *call)
{
    mpi_call_expect_threads();
}

const struct call_decoder init_session_decoder = {.prepare = expect_threads, .succeeded = end_init_session};

void note_freed(struct wrapped_call *call)
{
    call->freed = pointed_handle(call, AT_MADE);
}

struct known_comm *find_freed(const struct wrapped_call *call, enum handle_kind kind)
{
    return handles_find(kind, call->freed, call->known_up_to);
}

struct mpi_event collective_of(const struct known_comm *comm, unsigned operation)
{
    struct mpi_event event = comm->blank;
    event.kind = MPI_COLLECTING;
    event.collective = (uint8_t)operation;
    return event;
}

/* Only the last one involves the whole job: ranks may differ in how many sessions they have. */
static void describe_session_end(struct wrapped_call *call)
{
    struct known_comm world = {
        .blank = {.comm = COMM_WORLD, .peer = MPI_NOBODY, .flags = EVENT_IN_WORLD_ORDER}};
    if (open_instances == 1)
        comms_read_world(&world.blank.rank, &world.blank.size);
    struct mpi_event event = collective_of(&world, OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
    if (event.size)
        describe_call(call, &event);
    comms_use_session(call->freed, false);
}

static void end_instance(struct wrapped_call *call)
{
    const struct preload_open_call *open = call_open(call->traced);
    open_instances--;
    operations_post(call, comm_find(HANDLE_COMM, abi.world), open->events, open->event_count);
}

const struct call_decoder finalize_session_decoder = {
    .prepare = note_freed, .describe = describe_session_end, .succeeded = end_instance};

static void describe_finalize(struct wrapped_call *call)
{
    struct mpi_event event =
        collective_of(comm_find(HANDLE_COMM, abi.world), OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
    describe_call(call, &event);
    comms_use_world(false);
}

const struct call_decoder finalize_decoder = {.describe = describe_finalize, .succeeded = end_instance};

static bool involves_whole_parent(const struct wrapped_call *call)
{
    return has(call, AT_COMM) && call->function->variant != MAKER_CREATE_GROUP;
}

void describe_making(struct wrapped_call *call)
{
    struct mpi_event event = collective_of(comm_find(HANDLE_COMM, handle_argument(call, AT_COMM)),
                                           OTF2_COLLECTIVE_OP_CREATE_HANDLE);
    if (involves_whole_parent(call))
        describe_call(call, &event);
}

void add_making(struct wrapped_call *call, struct known_comm *parent, const struct known_comm *made)
{
    struct mpi_event event = collective_of(parent, OTF2_COLLECTIVE_OP_CREATE_HANDLE);
    operations_post(call, parent, &event, 1);
    if (!made)
        return;
    event = made->blank;
    event.kind = MPI_COMM_MADE;
    event.other = made == parent ? COMM_UNKNOWN : parent->blank.comm;
    add_event(call, &event);
}

/* Where only the new communicator's members take part, they tell it from others by a number or a text. */
static uint64_t origin_by_tag(const struct wrapped_call *call)
{
    uint64_t origin = (uint32_t)argument(call, AT_COLOUR);
    if (has(call, AT_COMM))
        origin = stir(origin, comm_of(call)->blank.comm);
    for (const char *text = as_pointer(argument(call, AT_LIST)); text && *text; text++)
        origin = stir(origin, (uint8_t)*text);
    return origin;
}

static void end_making(struct wrapped_call *call)
{
    enum comm_maker maker = call->function->variant;
    word handle = pointed_handle(call, AT_MADE);
    bool is_member = handle != abi.no_comm;
    if (!involves_whole_parent(call)) {
        struct known_comm *made = is_member ? comm_add(handle, maker, origin_by_tag(call)) : NULL;
        if (made)
            add_making(call, made, made);
        return;
    }
    struct known_comm *parent = comm_of(call);
    /* A duplicate may not be ready to be asked. */
    if (maker == MAKER_DUP) {
        add_making(call, parent, comm_add_duplicate(HANDLE_COMM, handle, maker, parent));
        return;
    }
    uint64_t origin = comm_next_child(parent);
    add_making(call, parent, is_member ? comm_add(handle, maker, origin) : NULL);
}

const struct call_decoder make_comm_decoder = {.describe = describe_making, .succeeded = end_making};

static void end_freeing(struct wrapped_call *call)
{
    struct known_comm *comm = find_freed(call, HANDLE_COMM);
    if (!comm)
        return;
    struct mpi_event event = collective_of(comm, OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
    if (event.comm != COMM_UNKNOWN)
        operations_post(call, comm, &event, 1);
    comm_forget(comm);
}

const struct call_decoder free_comm_decoder = {.prepare = note_freed, .succeeded = end_freeing};
