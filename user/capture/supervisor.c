#include "capture/supervisor.h"

#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"

/* timeout(1) and sudo may deliver one request twice. */
#define ECHO_TIME (50 * NS_PER_MS)

/* As PID 1 of a container we are also given every orphan. */
static void reap_children(struct supervisor *supervisor)
{
    int wait_status = 0;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        if (pid == supervisor->launch.pid) {
            supervisor->launch.exit_status = shell_status(wait_status);
            supervisor->launch.pid = 0;
        } else if (pid == supervisor->converter) {
            supervisor->converter_status = shell_status(wait_status);
            supervisor->converter = 0;
        }
    }
}

static void handle_signal(struct supervisor *supervisor, const struct received_signal *received)
{
    if (received->number == SIGCHLD) {
        reap_children(supervisor);
        return;
    }
    if (received->asks_to_stop) {
        uint64_t now = clock_now();
        if (received->number == supervisor->stop_signal && now < supervisor->stop_requested_at + ECHO_TIME)
            return;
        supervisor->stop_requests++;
        supervisor->stop_signal = received->number;
        supervisor->stop_requested_at = now;
    }
    if (supervisor->launch.pid && received->sent_to_us_alone)
        kill(supervisor->launch.pid, received->number);
}

void supervisor_wait(struct supervisor *supervisor, int first, int second, uint64_t timeout_ns)
{
    struct pollfd watched[] = {
        {supervisor->signals.descriptor, POLLIN, 0}, {first, POLLIN, 0}, {second, POLLIN, 0}};
    struct timespec timeout = {(time_t)(timeout_ns / NS_PER_S), (long)(timeout_ns % NS_PER_S)};
    ppoll(watched, G_N_ELEMENTS(watched), &timeout, NULL);
    for (struct received_signal received;
         watched[0].revents && signals_read(&supervisor->signals, &received);)
        handle_signal(supervisor, &received);
}

bool supervisor_start_conversion(struct supervisor *supervisor, const struct folder *folder, bool quiet,
                                 GError **error)
{
    g_autofree char *descriptor = g_strdup_printf("--descriptor=%d", folder->descriptor);
    g_autofree char *verbosity =
        g_strdup_printf("--verbosity=%d", quiet ? VERBOSITY_QUIET : (int)message_verbosity());
    char *arguments[] = {PROGRAM_NAME, "recover", descriptor, verbosity, "--", folder->path, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, folder->descriptor, folder->descriptor);
    /* It inherits our blocked signals, so the terminal's Ctrl-C is ours to judge. */
    int failure = posix_spawn(&supervisor->converter, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        supervisor->converter = 0;
    else
        setpriority(PRIO_PROCESS, (id_t)supervisor->converter, supervisor->converter_niceness);
    g_autofree char *quoted = text_shell_word(folder->path);
    return !failure ||
           fail(error,
                "cannot start the conversion: %s.\nThe recording is safe. Run: " PROGRAM_NAME " recover %s",
                g_strerror(failure), quoted);
}

int supervisor_finish_conversion(struct supervisor *supervisor, const struct folder *folder)
{
    unsigned requests_before = supervisor->stop_requests;
    bool interrupted = false;
    while (supervisor->converter) {
        if (supervisor->stop_requests > 1 && !interrupted)
            interrupted = kill(supervisor->converter, SIGKILL) == 0;
        else if (supervisor->stop_requests == 1 && requests_before++ == 0)
            message_notice("finishing the archive; a second signal leaves that for later.");
        supervisor_wait(supervisor, -1, -1, NS_PER_S);
    }
    if (supervisor->converter_status <= EXIT_SIGNAL_BASE)
        return supervisor->converter_status;
    g_autofree char *quoted = text_shell_word(folder->path);
    message_warning(
        "the conversion was ended by a signal (%s).\nThe recording is safe. Run: " PROGRAM_NAME " recover %s",
        g_strsignal(interrupted ? supervisor->stop_signal : supervisor->converter_status - EXIT_SIGNAL_BASE),
        quoted);
    return interrupted ? EXIT_SIGNAL_BASE + supervisor->stop_signal : EXIT_FAILED;
}
