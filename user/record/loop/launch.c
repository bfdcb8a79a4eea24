#include "record/loop/launch.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "record/option_group.h"

struct start_failure {
    bool changing_user;
    int error_number;
};

static _Noreturn void run_child(int channel, const struct record_config *config, const struct account *user,
                                const struct signals *signals, bool dies_with_us)
{
    uid_t recorder = geteuid();
    struct start_failure failure = {.changing_user = user && !account_become(user)};
    failure.error_number = errno;
    if (dies_with_us)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    char go;
    if (read(channel, &go, 1) != 1)
        _exit(EXIT_FAILED);
    if (!failure.changing_user) {
        signals_restore(signals);
        option_groups_prepare_command(config, recorder);
        execvp(config->command[0], config->command);
        failure.error_number = errno;
    }
    send(channel, &failure, sizeof failure, MSG_NOSIGNAL);
    _exit(failure.changing_user            ? EXIT_FAILED
          : failure.error_number == ENOENT ? EXIT_NOT_FOUND
                                           : EXIT_NOT_EXECUTABLE);
}

bool launch_prepare(struct launch *launch, const struct record_config *config, const struct account *user,
                    const struct signals *signals, GError **error)
{
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0) {
        close(ends[0]);
        run_child(ends[1], config, user, signals, launch->dies_with_us);
    }
    io_close(&ends[1]);
    if (pid < 0) {
        io_close(&ends[0]);
        return fail(error, "cannot start a process for '%s': %s.\nCheck ulimit -u and ulimit -n.",
                    config->command[0], g_strerror(errno));
    }
    launch->pid = pid;
    launch->channel = ends[0];
    launch->program = config->command[0];
    return true;
}

void launch_note_exit(struct launch *launch, int wait_status)
{
    launch->exit_status = shell_status(wait_status);
    launch->killed_by = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    launch->pid = 0;
}

static void reap(struct launch *launch)
{
    int wait_status = 0;
    waitpid(launch->pid, &wait_status, 0);
    launch_note_exit(launch, wait_status);
}

static bool explain_not_found(const char *program, GError **error)
{
    g_autofree char *found = g_find_program_in_path(program);
    if (found)
        return fail(error,
                    "cannot run '%s': its interpreter or dynamic linker was not found.\nCheck its #! line, "
                    "also for Windows line ends.",
                    program);
    const char *remedy = "Check the name, or give its path. A subcommand must be the first word.";
    if (strchr(program, '='))
        remedy = "To set a variable, put 'env' before it.";
    else if (strchr(program, ' '))
        remedy = "Leave out the quotes, or put 'sh -c' before them.";
    else if (g_getenv("SUDO_UID"))
        remedy = "Check the name, or give its path: sudo replaces your PATH.";
    return fail(error, "cannot run '%s': command not found.\n%s", program, remedy);
}

bool launch_release(struct launch *launch, GError **error)
{
    struct start_failure failure;
    /* The channel closes on exec. */
    bool failed = send(launch->channel, "", 1, MSG_NOSIGNAL) == 1 &&
                  read(launch->channel, &failure, sizeof failure) == sizeof failure;
    io_close(&launch->channel);
    if (!failed)
        return true;
    reap(launch);
    const char *reason = g_strerror(failure.error_number);
    if (failure.changing_user)
        return fail(error,
                    "cannot change the command's user: %s.\nThat takes root, or CAP_SETUID and CAP_SETGID.",
                    reason);
    if (failure.error_number != ENOENT)
        return fail(error, "cannot run '%s': %s.\nCheck that it is a program and may be executed.",
                    launch->program, reason);
    return explain_not_found(launch->program, error);
}

void launch_cancel(struct launch *launch)
{
    if (launch->pid == 0 || launch->channel < 0)
        return;
    io_close(&launch->channel);
    reap(launch);
}
