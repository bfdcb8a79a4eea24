#include "preload/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/clock.h"

enum {
    LOOK_BYTES = 64 << 10,
    WAKE_BYTES = PRELOAD_RING_BYTES / 4,
    CROWDED_BYTES = PRELOAD_RING_BYTES / 4 * 3,
    NAP_US = 100,
    PATIENCE_NS = 100000000,
    PATIENCE_TO_KEEP_ALL_NS = 2000000000,
};

/* -1 without a recorder, with errno. Anyone may take an abstract name, so the listener's user is checked. */
static int connect_to_recorder(void)
{
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    if (connection < 0)
        return -1;
    if (connect(connection, (const struct sockaddr *)&settings.address, settings.address_bytes) == 0 &&
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
        if (peer.uid == settings.recorder_uid || peer.uid == geteuid())
            return connection;
        errno = ECONNREFUSED;
    }
    int failure = errno;
    close(connection);
    if (failure == ECONNREFUSED)
        settings.is_active = false;
    return -1;
}

/* By a connection without a message. */
RARE void ring_wake(struct ring_writer *ring)
{
    ring->woke_at = ring->head;
    int connection = connect_to_recorder();
    if (connection >= 0)
        close(connection);
}

static bool send_descriptor(int connection, int descriptor)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    return sendmsg(connection, &message, MSG_NOSIGNAL) == 1;
}

/* NULL on failure. Past the limit on files, growing one would end the program with SIGXFSZ. */
static struct preload_memory *map_memory(int file, bool is_main_thread)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_FSIZE, &files) != 0 || files.rlim_cur < sizeof(struct preload_memory) ||
        ftruncate(file, sizeof(struct preload_memory)) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return NULL;
    /* Page faults would count as the calls' time. Other threads may be many, and make few calls. */
    int populates = is_main_thread && !(settings.flags & PRELOAD_ONLY_TOTALS) ? MAP_POPULATE : 0;
    void *memory =
        mmap(NULL, sizeof(struct preload_memory), PROT_READ | PROT_WRITE, MAP_SHARED | populates, file, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

bool ring_open(struct ring_writer *ring, const void *library_address)
{
    int connection = connect_to_recorder();
    if (connection < 0)
        return false;
    pid_t tid = (pid_t)syscall(SYS_gettid);
    int file = memfd_create("bpftrace-otf2", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    *ring = (struct ring_writer){.memory = file < 0 ? NULL : map_memory(file, tid == getpid())};
    if (ring->memory) {
        ring->memory->tid = (uint64_t)tid;
        ring->memory->library_address = (uintptr_t)library_address;
        if (!send_descriptor(connection, file))
            ring_close(ring);
    }
    if (file >= 0)
        close(file);
    close(connection);
    return ring->memory;
}

void ring_close(struct ring_writer *ring)
{
    munmap(ring->memory, sizeof *ring->memory);
    ring->memory = NULL;
}

RARE size_t ring_look(struct ring_writer *ring)
{
    if (atomic_load_explicit(&ring->memory->is_closed, memory_order_relaxed))
        settings.is_active = false;
    uint64_t used = ring->head - atomic_load_explicit(&ring->memory->tail, memory_order_acquire);
    if (used >= WAKE_BYTES && ring->head - ring->woke_at >= WAKE_BYTES / 2)
        ring_wake(ring);
    ring->is_crowded = used >= (ring->is_crowded ? WAKE_BYTES : CROWDED_BYTES);
    size_t room = PRELOAD_RING_BYTES - MIN(used, PRELOAD_RING_BYTES);
    size_t before_end = PRELOAD_RING_BYTES - ring->head % PRELOAD_RING_BYTES;
    ring->easy_until = ring->head + MIN(MIN(room, before_end), LOOK_BYTES);
    return room;
}

/* Once for each time that the recorder gets stuck, so that a stopped one costs the program little. */
static bool wait_for_room(struct ring_writer *ring, size_t bytes)
{
    if (ring_look(ring) >= bytes)
        return true;
    if (ring->stuck_at == ring->memory->tail + 1)
        return false;
    ring_publish(ring);
    ring_wake(ring);
    uint64_t deadline = clock_read_ns(CLOCK_MONOTONIC) +
                        (settings.flags & PRELOAD_KEEPS_ALL ? PATIENCE_TO_KEEP_ALL_NS : PATIENCE_NS);
    while (settings.is_active && clock_read_ns(CLOCK_MONOTONIC) < deadline) {
        usleep(NAP_US);
        if (ring_look(ring) >= bytes)
            return true;
    }
    ring->stuck_at = ring->memory->tail + 1;
    return false;
}

RARE void ring_wait(struct ring_writer *ring)
{
    wait_for_room(ring, PRELOAD_RING_BYTES - WAKE_BYTES + 1);
}

RARE void *ring_reserve_slowly(struct ring_writer *ring, size_t bytes)
{
    size_t before_end = PRELOAD_RING_BYTES - ring->head % PRELOAD_RING_BYTES;
    size_t padding = before_end < bytes ? before_end : 0;
    if (!wait_for_room(ring, padding + bytes)) {
        counter_add(&ring->memory->lost, 1);
        return NULL;
    }
    if (padding) {
        *(struct preload_header *)(void *)&ring->memory->ring[ring->head % PRELOAD_RING_BYTES] =
            (struct preload_header){.kind = PRELOAD_PADDING, .bytes = (uint16_t)padding};
        ring->head += padding;
    }
    return &ring->memory->ring[ring->head % PRELOAD_RING_BYTES];
}
