#include "features/metrics/plugin_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/account.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "features/metrics/config.h"
#include "features/metrics/plugin_host.h"

/* A plugin is code that a user chose, so it gets no more than that user's rights unless asked. */
static char *choose_user(const struct record_config *config)
{
    if (metric_config(config)->plugins_as_root)
        return g_strdup("+");
    struct account account = {0};
    if (!(config->user ? account_from_name(config->user, &account, NULL) : account_from_sudo(&account)))
        return g_strdup("-");
    char *ids = g_strdup_printf("%u:%u", account.uid, account.gid);
    account_clear(&account);
    return ids;
}

/* In a session of its own, or Ctrl-C would end it before its values are fetched. Returns an errno. */
static int spawn(pid_t *pid, char **arguments, int channel)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, PLUGIN_CHANNEL);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    /* Standard output is the command's. */
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int failure = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

bool plugin_process_start(struct plugin_process *process, const struct plugin_request *request,
                          const struct record_config *config, GError **error)
{
    g_autofree char *user = choose_user(config);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, PROGRAM_NAME, PLUGIN_HOST_WORD, request->name, user,
                            metric_config(config)->plugin_path ? metric_config(config)->plugin_path : "",
                            NULL);
    g_strv_builder_addv(builder, (const char **)request->events);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);

    int ends[2] = {-1, -1};
    pid_t pid = 0;
    int failure =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ? errno : spawn(&pid, arguments, ends[1]);
    io_close(&ends[1]);
    /* The recorder reaps every child, after which only a pidfd still means this one. */
    *process = (struct plugin_process){ends[0], failure ? -1 : (int)syscall(SYS_pidfd_open, pid, 0)};
    return process->pidfd >= 0 ||
           fail(error, "its process cannot be started: %s.\nCheck ulimit -u and ulimit -n.",
                g_strerror(failure ? failure : errno));
}

void plugin_process_order(const struct plugin_process *process, enum plugin_order order)
{
    send(process->channel, &(uint8_t){order}, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool await_any(struct pollfd *watched, nfds_t count, uint64_t deadline)
{
    for (uint64_t now; (now = clock_now()) < deadline;) {
        struct timespec left = {(time_t)((deadline - now) / NS_PER_S), (long)((deadline - now) % NS_PER_S)};
        if (ppoll(watched, count, &left, NULL) > 0)
            return true;
    }
    return false;
}

bool plugin_process_receive(const struct plugin_process *process, uint64_t deadline,
                            struct plugin_message *message, size_t *value_count, GError **error)
{
    /* A child of the plugin may keep the channel open. */
    if (!await_any((struct pollfd[]){{process->channel, POLLIN, 0}, {process->pidfd, POLLIN, 0}}, 2,
                   deadline))
        return fail(error, "it did not answer in time.\nIf it is only slow, raise --plugin-timeout.");
    ssize_t size = recv(process->channel, message, sizeof *message, MSG_DONTWAIT);
    /* An order that it never read is reported first, and its last words after that. */
    if (size < 0 && errno == ECONNRESET)
        size = recv(process->channel, message, sizeof *message, MSG_DONTWAIT);
    if (size <= 0)
        return fail(error, "its process ended.");
    memset((char *)message + size, 0, sizeof *message - (size_t)size);
    *value_count =
        ((size_t)MAX(size, (ssize_t)PLUGIN_HEADER_BYTES) - PLUGIN_HEADER_BYTES) / sizeof *message->values;
    switch (message->kind) {
    case PLUGIN_METRIC:
        message->metric.name[PLUGIN_TEXT_BYTES - 1] = '\0';
        message->metric.description[PLUGIN_TEXT_BYTES - 1] = '\0';
        message->metric.unit[PLUGIN_TEXT_BYTES - 1] = '\0';
        return true;
    case PLUGIN_VALUES:
    case PLUGIN_DONE:
        return true;
    case PLUGIN_FAILED:
        return fail(error, "%.*s", PLUGIN_TEXT_BYTES, message->text);
    case PLUGIN_CRASHED:
        return fail(error, "it crashed (%s).", g_strsignal((int)MIN(message->number, NSIG)));
    default:
        return fail(error, "it wrote to a descriptor that is not its own.");
    }
}

void plugin_process_end(struct plugin_process *process, uint64_t deadline)
{
    io_close(&process->channel);
    if (process->pidfd >= 0 && !await_any(&(struct pollfd){process->pidfd, POLLIN, 0}, 1, deadline))
        syscall(SYS_pidfd_send_signal, process->pidfd, SIGKILL, NULL, 0);
    io_close(&process->pidfd);
}
