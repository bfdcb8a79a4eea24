/* MPI-IO. A call that only begins a transfer counts with the bytes that it asks for. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "format/mpi_functions.h"
#include "preload/mpi/lives.h"

static uint64_t last_file;

static uint64_t open_flags(int mode)
{
    return (mode & abi.read_only    ? O_RDONLY
            : mode & abi.write_only ? O_WRONLY
                                    : O_RDWR) |
           (mode & abi.creates ? O_CREAT : 0);
}

/* A name may begin with its file system, as in "lustre:out". */
static char *resolve(const char *name)
{
    char *path = realpath(name, NULL);
    return path || !strchr(name, ':') ? path : realpath(strchr(name, ':') + 1, NULL);
}

/* NULL without memory. */
static struct preload_file *new_introduction(struct wrapped_call *call, const struct known_comm *file,
                                             const struct known_comm *parent)
{
    const char *given = as_pointer(argument(call, AT_LIST));
    char *path = resolve(given);
    const char *name = path ? path : given;
    size_t length = strnlen(name, PRELOAD_NAME_BYTES - 1);
    struct preload_file *record = malloc(sizeof *record);
    if (record) {
        record->header = (struct preload_header){
            .kind = PRELOAD_FILE, .bytes = (uint16_t)(offsetof(struct preload_file, name) + length + 1)};
        record->made = file->blank;
        record->made.request = file->file;
        record->made.other = parent->blank.comm;
        record->flags = open_flags((int)argument(call, AT_COLOUR));
        *(char *)mempcpy(record->name, name, length) = '\0';
    }
    free(path);
    return record;
}

/* By each thread that uses it, as the recorder may read this ring before the opener's. */
static void introduce(struct wrapped_call *call, struct known_comm *file)
{
    struct ring_writer *ring = &call->traced->thread->ring;
    if (!file->introduction || file->introduced_by == ring->memory->tid)
        return;
    struct preload_header header = file->introduction->header;
    header.time = call->traced->begin;
    struct preload_file *record = ring_reserve(ring, header);
    if (!record)
        return;
    memcpy((char *)record + sizeof header, (char *)file->introduction + sizeof header,
           header.bytes - sizeof header);
    ring_publish(ring);
    file->introduced_by = ring->memory->tid;
}

static void end_opening(struct wrapped_call *call)
{
    struct known_comm *parent = comm_of(call);
    /* Even where other handles are integers, a file's is a pointer. */
    word handle = *(const word *)as_pointer(argument(call, AT_MADE));
    struct known_comm *file = comm_add_duplicate(HANDLE_FILE, handle, MAKER_FILE, parent);
    if (!file->blank.size)
        return;
    call->outcome->file = file->file = ++last_file;
    file->introduction = new_introduction(call, file, parent);
    introduce(call, file);
    add_making(call, parent, NULL);
}

const struct call_decoder open_file_decoder = {.describe = describe_making, .succeeded = end_opening};

static void note_closed(struct wrapped_call *call)
{
    const word *handle = as_pointer(argument(call, AT_MADE));
    call->freed = handle ? *handle : 0;
}

static void end_closing(struct wrapped_call *call)
{
    struct known_comm *file = find_freed(call, HANDLE_FILE);
    if (!file)
        return;
    introduce(call, file);
    struct mpi_event event = collective_of(file, OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
    operations_post(call, file, &event, 1);
    call->outcome->file = file->file;
    comm_forget(file);
}

const struct call_decoder close_file_decoder = {.prepare = note_closed, .succeeded = end_closing};

static void prepare_use(struct wrapped_call *call)
{
    supply_statuses(call, 1);
}

static void describe_use(struct wrapped_call *call)
{
    struct preload_open_call *open = call_open(call->traced);
    call->comm = comm_find(HANDLE_FILE, argument(call, AT_COMM));
    introduce(call, call->comm);
    open->file = call->comm->file;
    open->amount = open->file ? part_bytes(call, SIDE_SEND, 0) : 0;
}

/* A file has one split collective at a time. Its request is beyond those of requests.c. */
static void add_half_of_split(struct wrapped_call *call, enum mpi_event_kind kind)
{
    struct known_comm *file = call->comm;
    struct mpi_event event = collective_of(file, OTF2_COLLECTIVE_OP_BARRIER);
    event.kind = kind;
    event.request = UINT64_C(1) << 62 | file->file;
    if (kind == MPI_COLLECTING)
        file->split_since = call_posting(call->traced);
    call_add_event(call->traced, &event, file->split_since);
}

static void end_use(struct wrapped_call *call)
{
    struct known_comm *file = call->comm;
    struct preload_call *outcome = call->outcome;
    if (!file->file)
        return;
    outcome->file = file->file;
    outcome->amount = call_open(call->traced)->amount;
    /* Only a read can fall short, and not every library fills the status of a write. */
    bool may_be_short = call->function->variant == IO_READ && call->statuses && outcome->amount;
    uint64_t moved = may_be_short ? status_bytes(call->statuses) : outcome->amount;
    outcome->result = (int64_t)(moved < outcome->amount ? moved : outcome->amount);
    bool is_collective = call->function->traits & TRAIT_COLLECTIVE;
    struct mpi_event event = collective_of(file, OTF2_COLLECTIVE_OP_BARRIER);
    if (call->function->traits & TRAIT_SPLIT) {
        add_half_of_split(call, MPI_COLLECTING);
    } else if (is_collective && has(call, AT_REQUESTS)) {
        operations_post(call, file, &event, 1);
    } else if (call_posting(call->traced)) {
        /* A kept call has its I/O record. A counted one must keep the ranks in step. */
        event.kind = is_collective ? MPI_COLLECTED : MPI_GIVEN;
        add_event(call, &event);
    }
}

const struct call_decoder use_file_decoder = {
    .prepare = prepare_use, .describe = describe_use, .succeeded = end_use};

static void end_joining(struct wrapped_call *call)
{
    call->comm = comm_find(HANDLE_FILE, argument(call, AT_COMM));
    if (!call->comm->file)
        return;
    struct mpi_event event = collective_of(call->comm, OTF2_COLLECTIVE_OP_BARRIER);
    if (call->function->traits & TRAIT_SPLIT)
        add_half_of_split(call, MPI_COLLECTED);
    else
        operations_post(call, call->comm, &event, 1);
}

const struct call_decoder join_on_file_decoder = {.succeeded = end_joining};
