#include "record/loop/supervisor.h"

#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "record/loop/witness.h"

/* timeout(1) and sudo may deliver one request twice. */
#define ECHO_TIME (250 * NS_PER_MS)

enum {
    SIGNALS_PER_WAIT = 16 /* so that a flood of them does not keep us from the rings */
};

/* The shell watches only us, and we must go on recording. */
static void note_stop(struct launch *launch, bool stopped)
{
    launch->stopped = stopped;
    if (stopped && isatty(STDERR_FILENO))
        message_notice("'%s' is stopped; kill -CONT %d resumes it.", launch->program, launch->pid);
}

/* As PID 1 of a container we are also given every orphan. */
static void reap_children(struct supervisor *supervisor)
{
    int wait_status = 0;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (WIFSTOPPED(wait_status) || WIFCONTINUED(wait_status)) {
            if (pid == supervisor->launch.pid)
                note_stop(&supervisor->launch, WIFSTOPPED(wait_status));
        } else if (pid == supervisor->launch.pid) {
            launch_note_exit(&supervisor->launch, wait_status);
        } else if (pid == supervisor->converter) {
            supervisor->converter_status = shell_status(wait_status);
            supervisor->converter = 0;
        }
    }
}

/* Only someone who is waiting for the conversion means to end it: by another Ctrl-C, or by a signal to us
 * alone. The group also gets the copy from timeout(1), a script's `kill 0`, and each stage of a hangup. */
static bool is_insistent(const struct supervisor *supervisor, const struct received_signal *received,
                         bool to_group)
{
    if (received->from_terminal)
        return received->number == SIGINT;
    /* Without a witness, timeout(1) is known by leading our group. */
    bool leader_repeats = supervisor->witness < 0 && received->number == supervisor->stop_signal &&
                          received->sender && received->sender == getpgrp();
    return !to_group && !leader_repeats;
}

/* False for a mere copy of the last request. */
static bool take_stop_request(struct supervisor *supervisor, const struct received_signal *received,
                              bool to_group, uint64_t sent_at)
{
    if (!received->from_terminal && received->number == supervisor->stop_signal &&
        sent_at < supervisor->stop_requested_at + ECHO_TIME)
        return false;
    if (supervisor->stop_requests == 0 || is_insistent(supervisor, received, to_group)) {
        supervisor->stop_requests++;
        supervisor->stop_signal = received->number;
        supervisor->stop_requested_at = clock_now();
    }
    return true;
}

/* The signal was sent at `sent_at`, or later. */
static void handle_signal(struct supervisor *supervisor, const struct received_signal *received,
                          uint64_t sent_at)
{
    /* Signals come lowest first, so a request to stop may overtake the news that the command is stopped. */
    reap_children(supervisor);
    if (received->number == SIGCHLD)
        return;
    struct launch *launch = &supervisor->launch;
    bool to_group = witness_also_received(supervisor->witness, received->number);
    if (received->number == SIGUSR1 && supervisor->takes_dumps) {
        supervisor->wants_dump = true;
        return;
    }
    /* Whoever sends this to the recorder alone wants its core file. A launcher means the command. */
    if (received->meaning == MEANS_FAULT && !to_group && !launch->dies_with_us)
        signals_die_of(received->number);
    supervisor->limit_announced |= received->meaning == MEANS_LIMIT;
    if (received->meaning == MEANS_STOP && !take_stop_request(supervisor, received, to_group, sent_at))
        return;
    /* A terminal signals its foreground group, but on a hangup only the session's leader. */
    bool has_it = to_group || (received->from_terminal && received->number != SIGHUP);
    if (launch->pid && !has_it && !received->is_our_own_limit)
        kill(launch->pid, received->number);
    if (launch->pid && launch->stopped && received->meaning == MEANS_STOP)
        kill(launch->pid, SIGCONT);
}

void supervisor_wait(struct supervisor *supervisor, int first, int second, uint64_t timeout_ns)
{
    struct pollfd watched[] = {{supervisor->signals.descriptor, POLLIN, 0},
                               {first, POLLIN, 0},
                               {second, POLLIN, 0},
                               {supervisor->also_watched, POLLIN, 0}};
    struct timespec timeout = {(time_t)(timeout_ns / NS_PER_S), (long)(timeout_ns % NS_PER_S)};
    /* A signal has no time stamp, and ending a recording can keep us from reading it for long. */
    bool came_meanwhile = supervisor->stop_requests && signals_are_pending(&supervisor->signals);
    ppoll(watched, G_N_ELEMENTS(watched), &timeout, NULL);
    uint64_t now = clock_now();
    uint64_t sent_at = came_meanwhile ? supervisor->signals_read_at : now;
    supervisor->signals_read_at = now;
    struct received_signal received;
    for (int i = 0;
         i < SIGNALS_PER_WAIT && watched[0].revents && signals_read(&supervisor->signals, &received); i++)
        handle_signal(supervisor, &received, sent_at);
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
