#include "features/preload/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"

enum {
    VISITS_MAX = 512 /* at once; others wait in the socket's queue */
};

struct preload_visit {
    int connection; /* -1 once the memory has come */
    uint32_t pid;
    uint64_t seen_at; /* when it connected or sent the memory, or later */
    struct preload_memory *memory;
};

struct preload_listener {
    int socket;
    GArray *visits;
};

void preload_memory_release(struct preload_memory *memory)
{
    memory->is_closed = true;
    munmap(memory, sizeof *memory);
}

static void clear_visit(void *pointer)
{
    struct preload_visit *visit = pointer;
    io_close(&visit->connection);
    g_clear_pointer(&visit->memory, preload_memory_release);
}

struct preload_listener *preload_listener_new(const char *name, int poller, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path + 1, name, sizeof address.sun_path - 1);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1));
    struct preload_listener *listener = g_new(struct preload_listener, 1);
    *listener = (struct preload_listener){socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                                          g_array_new(FALSE, FALSE, sizeof(struct preload_visit))};
    g_array_set_clear_func(listener->visits, clear_visit);
    if (bind(listener->socket, (const struct sockaddr *)&address, size) == 0 &&
        listen(listener->socket, SOMAXCONN) == 0 &&
        epoll_ctl(poller, EPOLL_CTL_ADD, listener->socket,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0)
        return listener;
    fail(error, "cannot open the socket for the preload library: %s.\nCheck ulimit -n, and record again.",
         g_strerror(errno));
    preload_listener_free(listener);
    return NULL;
}

void preload_listener_free(struct preload_listener *listener)
{
    io_close(&listener->socket);
    g_array_unref(listener->visits);
    g_free(listener);
}

/* A file that can shrink, or whose pages can fail, would end us with SIGBUS or hang us. */
static struct preload_memory *map_checked(int file)
{
    struct stat status;
    struct statfs system;
    int seals = fcntl(file, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(file, &system) != 0 ||
        system.f_type != TMPFS_MAGIC || fstat(file, &status) != 0 ||
        status.st_size != sizeof(struct preload_memory))
        return NULL;
    void *memory = mmap(NULL, sizeof(struct preload_memory), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* False when the visit is over. One without a message was only to wake us. */
static bool receive(struct preload_visit *visit, const struct preload_judge *judge)
{
    int files[2] = {-1, -1};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(visit->connection, &message, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno == EAGAIN;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
        memcpy(files, CMSG_DATA(rights), MIN(rights->cmsg_len - CMSG_LEN(0), sizeof files));
    visit->memory = files[0] < 0 ? NULL : map_checked(files[0]);
    visit->seen_at = clock_now();
    io_close(&files[0]);
    io_close(&files[1]);
    io_close(&visit->connection);
    if (size && !visit->memory)
        judge->refused(judge->context);
    return visit->memory;
}

/* False when the visit is over. */
static bool tend(struct preload_visit *visit, uint64_t limit, const struct preload_judge *judge)
{
    if (!judge->is_recorded(judge->context, visit->pid))
        return visit->seen_at >= limit;
    if (!visit->memory && !receive(visit, judge))
        return false;
    if (!visit->memory)
        return true;
    if (judge->adopt(judge->context, visit->pid, visit->memory))
        visit->memory = NULL;
    else if (visit->seen_at < limit)
        judge->refused(judge->context);
    return visit->memory && visit->seen_at >= limit;
}

void preload_listener_serve(struct preload_listener *listener, uint64_t limit,
                            const struct preload_judge *judge)
{
    for (guint i = 0; i < listener->visits->len;) {
        if (tend(&g_array_index(listener->visits, struct preload_visit, i), limit, judge))
            i++;
        else
            g_array_remove_index(listener->visits, i);
    }
    for (int i = 0; i < SOMAXCONN && listener->visits->len < VISITS_MAX; i++) {
        struct preload_visit visit = {
            .connection = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};
        if (visit.connection < 0)
            break;
        struct ucred peer = {0};
        getsockopt(visit.connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
        visit.pid = (uint32_t)peer.pid;
        visit.seen_at = clock_now();
        if (tend(&visit, limit, judge))
            g_array_append_val(listener->visits, visit);
        else
            clear_visit(&visit);
    }
}
