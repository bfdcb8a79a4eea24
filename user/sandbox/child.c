#include "sandbox/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "base/waiting.h"
#include "sandbox/protocol.h"

enum {
    /* A process that reads from a stalled file server may not die at once. */
    DYING_MS = 200,
    /* After this, a job no longer runs ahead of the target. */
    URGENT_MS = 1000,
    SPAWNING_MS = 30000,
};

struct exchange {
    int socket;
    uint64_t deadline;
    pid_t pid;
    uint64_t urgent_until;
};

static bool make_sockets(int ends[2], GError **error)
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ||
           fail(error, "no socket could be made (%s)", g_strerror(errno));
}

static bool adopt(struct sandbox_child *child, int ends[2], int failure, GError **error)
{
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        return fail(error, "no process could be started (%s)", g_strerror(failure));
    }
    child->process = pidfd_open(child->pid, 0);
    child->socket = ends[0];
    return true;
}

bool sandbox_child_start_spawner(struct sandbox_child *spawner, GError **error)
{
    int ends[2];
    if (!make_sockets(ends, error))
        return false;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    if (message_verbosity() < VERBOSITY_DEBUG)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    /* The rest of the environment may hold secrets. */
    const char *libraries = g_getenv("LD_LIBRARY_PATH");
    g_autofree char *variable = libraries ? g_strconcat("LD_LIBRARY_PATH=", libraries, NULL) : NULL;
    int failure = posix_spawn(&spawner->pid, "/proc/self/exe", &actions, &attributes,
                              (char *[]){PROGRAM_NAME, SPAWNER_WORD, NULL}, (char *[]){variable, NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return adopt(spawner, ends, failure, error);
}

bool sandbox_child_fork(struct sandbox_child *child, GError **error)
{
    int ends[2];
    if (!make_sockets(ends, error))
        return false;
    /* libdw calls exit() when memory runs out, which would write our buffered output a second time. */
    fflush(NULL);
    child->pid = fork();
    child->socket = ends[1];
    return child->pid == 0 || adopt(child, ends, child->pid < 0 ? errno : 0, error);
}

uint64_t sandbox_child_cpu_time(const struct sandbox_child *child)
{
    clockid_t clock = 0;
    struct timespec time = {0};
    if (clock_getcpuclockid(child->pid, &clock) == 0)
        clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

bool sandbox_child_is_ready(const struct sandbox_child *child)
{
    return poll(&(struct pollfd){.fd = child->socket, .events = POLLIN}, 1, 0) == 0;
}

void sandbox_child_kill(const struct sandbox_child *child)
{
    pidfd_send_signal(child->process, SIGKILL, NULL, 0);
}

void sandbox_child_end(struct sandbox_child *child)
{
    io_close(&child->socket);
    sandbox_child_kill(child);
    poll(&(struct pollfd){.fd = child->process, .events = POLLIN}, 1, DYING_MS);
    waitid(P_PIDFD, (id_t)child->process, &(siginfo_t){0}, WEXITED | WNOHANG);
    io_close(&child->process);
}

static bool await(const struct exchange *exchange, short event)
{
    for (uint64_t now; (now = clock_now()) < exchange->deadline; waiting_do_chore()) {
        if (now >= exchange->urgent_until && getpriority(PRIO_PROCESS, (id_t)exchange->pid) < 0)
            setpriority(PRIO_PROCESS, (id_t)exchange->pid, 0);
        int left_ms = (int)MIN((exchange->deadline - now) / NS_PER_MS + 1, URGENT_MS);
        if (poll(&(struct pollfd){.fd = exchange->socket, .events = event}, 1, waiting_interval(left_ms)) > 0)
            return true;
    }
    return false;
}

static bool send_all(const struct exchange *exchange, const void *data, size_t size, const int *files,
                     size_t file_count)
{
    union sandbox_files_message control = {0};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(file_count * sizeof *files), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    if (file_count)
        memcpy(CMSG_DATA(&control.header), files, file_count * sizeof *files);
    for (size_t done = 0; done < size;) {
        struct msghdr message = {
            .msg_iov = &(struct iovec){(char *)data + done, size - done},
            .msg_iovlen = 1,
            .msg_control = &control,
            .msg_controllen = file_count && done == 0 ? CMSG_SPACE(file_count * sizeof *files) : 0,
        };
        ssize_t count = sendmsg(exchange->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && (errno != EAGAIN || !await(exchange, POLLOUT)))
            return false;
        done += (size_t)MAX(count, 0);
    }
    return true;
}

static bool receive_all(const struct exchange *exchange, void *data, size_t size)
{
    /* Many quick answers add up, as when a new process maps dozens of libraries. */
    waiting_do_chore();
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(exchange->socket, (char *)data + done, size - done, MSG_DONTWAIT);
        if (count == 0 || (count < 0 && (errno != EAGAIN || !await(exchange, POLLIN))))
            return false;
        done += (size_t)MAX(count, 0);
    }
    return true;
}

bool sandbox_child_spawn(const struct sandbox_child *spawner, struct sandbox_child *child, GError **error)
{
    int ends[2];
    if (!make_sockets(ends, error))
        return false;
    struct exchange exchange = {spawner->socket, clock_now() + SPAWNING_MS * NS_PER_MS, spawner->pid,
                                UINT64_MAX};
    if (!send_all(&exchange, "", 1, &ends[1], 1) || !receive_all(&exchange, &child->pid, sizeof child->pid))
        child->pid = -ESRCH;
    return adopt(child, ends, child->pid < 0 ? -child->pid : 0, error);
}

static bool send_order(const struct exchange *exchange, const struct sandbox_call *call)
{
    struct sandbox_order order = {0};
    order.job = (uint64_t)(call->job - jobs_start);
    order.request_size = call->request_size;
    order.limits.milliseconds = call->limits.milliseconds;
    order.limits.cpu_milliseconds = call->limits.cpu_milliseconds;
    order.limits.memory_bytes = call->limits.memory_bytes;
    return send_all(exchange, &order, sizeof order, call->access.files, call->access.file_count) &&
           send_all(exchange, call->request, call->request_size, NULL, 0);
}

static bool serve_open(const struct exchange *exchange, const struct sandbox_access *access, uint64_t length)
{
    char name[PATH_MAX] = "";
    if (length >= sizeof name || !receive_all(exchange, name, length))
        return false;
    AUTO_CLOSE int file = access->open ? access->open(access->context, name) : -1;
    return send_all(exchange, "", 1, &file, file >= 0) && clock_now() < exchange->deadline;
}

static GBytes *receive_answer(const struct exchange *exchange, uint64_t size)
{
    g_autofree char *answer = g_try_malloc(size);
    if ((size && !answer) || !receive_all(exchange, answer, size))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&answer), size);
}

static void explain_failure(const struct exchange *exchange, const struct sandbox_reply *reply,
                            const struct sandbox_limits *limits, GError **error)
{
    const char *signal_name = reply->number < NSIG ? sigabbrev_np((int)reply->number) : NULL;
    if (reply->kind == REPLY_CRASHED && reply->number == SIGPROF)
        fail(error, "it took too much CPU time");
    else if (reply->kind == REPLY_CRASHED && signal_name)
        fail(error, "it crashed or ran out of memory (SIG%s)", signal_name);
    else if (reply->kind == REPLY_UNCONFINED)
        fail(error, "no sandbox could be set up (%s)", g_strerror((int)MIN(reply->number, EHWPOISON)));
    else if (clock_now() >= exchange->deadline)
        fail(error, "it took more than %g s", limits->milliseconds / 1e3);
    else
        fail(error, "it failed, ran out of memory or was killed");
}

GBytes *sandbox_child_call(const struct sandbox_child *child, const struct sandbox_call *call, GError **error)
{
    struct exchange exchange = {child->socket, clock_now() + call->limits.milliseconds * NS_PER_MS,
                                child->pid, clock_now() + URGENT_MS * NS_PER_MS};
    /* A child that has died may have left its reason. */
    if (call->job && !send_order(&exchange, call))
        shutdown(child->socket, SHUT_WR);
    struct sandbox_reply reply = {0};
    bool replied = false;
    do
        replied = receive_all(&exchange, &reply, sizeof reply);
    while (replied && reply.kind == REPLY_OPEN && serve_open(&exchange, &call->access, reply.number));
    bool answers = replied && reply.kind == REPLY_ANSWER && reply.number <= call->limits.memory_bytes;
    GBytes *answer = answers ? receive_answer(&exchange, reply.number) : NULL;
    if (!answer)
        explain_failure(&exchange, &reply, &call->limits, error);
    return answer;
}
