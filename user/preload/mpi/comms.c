#include "preload/mpi/comms.h"

#include <stdlib.h>
#include <string.h>

#include "preload/settings.h"

enum {
    SESSIONS_MAX = 16
};

struct comm_counter {
    struct handle_entry entry;
    uint64_t count;
};

static bool has_world;
static word sessions[SESSIONS_MAX];
static unsigned session_count;
static struct known_comm unknown = {.references = 1, .blank.peer = MPI_NOBODY};

uint64_t stir(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    hash = (hash ^ hash >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
    return hash ^ hash >> 29;
}

void comms_use_world(bool is_usable)
{
    has_world = is_usable;
}

void comms_use_session(word session, bool is_usable)
{
    if (is_usable && session_count < SESSIONS_MAX)
        sessions[session_count++] = session;
    for (unsigned i = 0; !is_usable && i < session_count; i++)
        if (sessions[i] == session)
            sessions[i] = sessions[--session_count];
}

/* The caller frees it at once: a group that is left would be a leak in the program's name. */
static bool open_world_group(word *group)
{
    if (has_world)
        return mpi.Comm_group(abi.world, group) == 0;
    return session_count && mpi.Group_from_session_pset &&
           mpi.Group_from_session_pset(sessions[session_count - 1], "mpi://WORLD", group) == 0;
}

void comms_read_world(uint32_t *rank, uint32_t *size)
{
    word world = 0;
    if (!open_world_group(&world))
        return;
    mpi.Group_rank(world, (int *)rank);
    mpi.Group_size(world, (int *)size);
    mpi.Group_free(&world);
}

/* False when a member is of another job. */
static bool translate(word group, int size, int *members)
{
    word world = 0;
    int *ranks = malloc((size_t)size * sizeof *ranks + 1);
    bool is_known = ranks && open_world_group(&world);
    if (is_known) {
        for (int i = 0; i < size; i++)
            ranks[i] = i;
        is_known = mpi.Group_translate_ranks(group, size, ranks, world, members) == 0;
        mpi.Group_free(&world);
    }
    for (int i = 0; is_known && i < size; i++)
        is_known = members[i] >= 0;
    free(ranks);
    return is_known;
}

static int lowest_world_rank(word group)
{
    int first = -1;
    return translate(group, 1, &first) ? first : -1;
}

/* Of an intercommunicator, the group whose first member has the lower rank in the world comes first. */
static bool read_members(struct known_comm *comm, word handle)
{
    word local = 0;
    word remote = 0;
    int is_inter = 0;
    mpi.Comm_test_inter(handle, &is_inter);
    mpi.Comm_group(handle, &local);
    mpi.Group_size(local, &comm->local_size);
    mpi.Group_rank(local, &comm->local_rank);
    comm->peer_count = comm->local_size;
    int first_own = 0;
    if (is_inter) {
        mpi.Comm_remote_group(handle, &remote);
        mpi.Group_size(remote, &comm->peer_count);
        bool is_first = lowest_world_rank(local) < lowest_world_rank(remote);
        first_own = is_first ? 0 : comm->peer_count;
        comm->first_peer = is_first ? comm->local_size : 0;
        comm->blank.first_side = (uint32_t)(first_own + comm->first_peer);
    }
    comm->blank.rank = (uint32_t)(first_own + comm->local_rank);
    comm->blank.size = (uint32_t)(comm->local_size + (is_inter ? comm->peer_count : 0));
    comm->members = calloc(comm->blank.size + 1, sizeof *comm->members);
    bool is_known = comm->members && translate(local, comm->local_size, comm->members + first_own) &&
                    (!is_inter || translate(remote, comm->peer_count, comm->members + comm->first_peer));
    mpi.Group_free(&local);
    if (is_inter)
        mpi.Group_free(&remote);
    return is_known;
}

static uint64_t count_alike(uint64_t hash)
{
    struct comm_counter *counter = handles_find(HANDLE_COUNTER, hash, UINT64_MAX);
    if (!counter && (counter = calloc(1, sizeof *counter)))
        handles_add(&counter->entry, HANDLE_COUNTER, hash);
    return counter ? counter->count++ : 0;
}

static struct known_comm *new_comm(enum handle_kind kind, word handle, const struct known_comm *like)
{
    struct known_comm *comm = malloc(sizeof *comm);
    if (!comm)
        return NULL;
    /* Its predecessor was freed where no wrapper saw it. */
    comm_forget(comm_find(kind, handle));
    *comm = (struct known_comm){.references = 1,
                                .blank = like->blank,
                                .local_rank = like->local_rank,
                                .local_size = like->local_size,
                                .peer_count = like->peer_count,
                                .first_peer = like->first_peer};
    handles_add(&comm->entry, kind, handle);
    return comm;
}

static uint64_t as_identity(uint64_t hash)
{
    return hash | UINT64_C(1) << 63;
}

RARE struct known_comm *comm_add(word handle, enum comm_maker maker, uint64_t origin)
{
    struct known_comm *comm = new_comm(HANDLE_COMM, handle, &unknown);
    if (!comm)
        return &unknown;
    comm->blank.maker = (uint8_t)maker;
    bool is_known = read_members(comm, handle);
    bool is_world_order = true;
    uint64_t hash = stir(origin, comm->blank.first_side);
    for (uint32_t i = 0; is_known && i < comm->blank.size; i++) {
        hash = stir(hash, (uint64_t)comm->members[i]);
        is_world_order &= comm->members[i] == (int)i;
    }
    bool has_parent = maker != MAKER_NONE && maker != MAKER_CREATE_GROUP && maker != MAKER_FROM_GROUP &&
                      maker != MAKER_INTERCOMM;
    comm->blank.comm = !is_known             ? COMM_UNKNOWN
                       : handle == abi.world ? COMM_WORLD
                       : handle == abi.self  ? COMM_SELF
                                             : as_identity(has_parent ? hash : stir(hash, count_alike(hash)));
    comm->blank.flags = is_known && is_world_order ? EVENT_IN_WORLD_ORDER : 0;
    if (!is_known || is_world_order) {
        free(comm->members);
        comm->members = NULL;
    }
    return comm;
}

uint64_t comm_next_child(struct known_comm *parent)
{
    return stir(parent->blank.comm, parent->children++);
}

struct known_comm *comm_add_duplicate(enum handle_kind kind, word handle, enum comm_maker maker,
                                      struct known_comm *parent)
{
    struct known_comm *comm = new_comm(kind, handle, parent);
    if (!comm)
        return &unknown;
    size_t bytes = parent->blank.size * sizeof *parent->members;
    if (parent->members && (comm->members = malloc(bytes)))
        memcpy(comm->members, parent->members, bytes);
    comm->blank.maker = (uint8_t)maker;
    /* Each rank has an MPI_COMM_SELF of its own. */
    uint64_t identity = stir(comm_next_child(parent), parent->members ? (uint64_t)parent->members[0] : 0);
    comm->blank.comm =
        parent->blank.comm && !parent->members == !comm->members ? as_identity(identity) : COMM_UNKNOWN;
    return comm;
}

struct known_comm *comm_find(enum handle_kind kind, word handle)
{
    struct known_comm *comm = handles_find(kind, handle, UINT64_MAX);
    return comm ? comm : &unknown;
}

struct known_comm *comm_learn(word handle)
{
    struct known_comm *comm = comm_find(HANDLE_COMM, handle);
    return comm != &unknown || !handle || handle == abi.no_comm ? comm : comm_add(handle, MAKER_NONE, 0);
}

void comm_forget(struct known_comm *comm)
{
    if (comm == &unknown)
        return;
    handles_remove(&comm->entry);
    comm_release(comm);
}

struct known_comm *comm_retain(struct known_comm *comm)
{
    comm->references++;
    return comm;
}

void comm_release(struct known_comm *comm)
{
    if (--comm->references || comm == &unknown)
        return;
    free(comm->members);
    free(comm->neighbours[SIDE_SEND]);
    free(comm->neighbours[SIDE_RECEIVE]);
    free(comm->introduction);
    free(comm);
}
