#include "base/signals.h"

#include <glib.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* A closed pipe and a file size limit are errors to handle, and children must wait to be reaped. */
static const struct {
    int number;
    void (*action)(int);
} changed[] = {{SIGPIPE, SIG_IGN}, {SIGXFSZ, SIG_IGN}, {SIGCHLD, SIG_DFL}};

void signals_fill_fatal(sigset_t *set)
{
    static const int others[] = {SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU,
                                 SIGCONT, SIGCHLD, SIGURG,  SIGWINCH};
    sigfillset(set);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        sigdelset(set, others[i]);
}

static void find_ignored(sigset_t *set)
{
    sigemptyset(set);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(set, number);
    }
}

void signals_capture(struct signals *signals)
{
    sigset_t set;
    signals_fill_fatal(&set);
    /* Launchers pass this one on as well. */
    sigaddset(&set, SIGURG);
    find_ignored(&signals->inherited_ignored);
    if (sigismember(&signals->inherited_ignored, SIGHUP)) /* nohup */
        sigdelset(&set, SIGHUP);
    for (size_t i = 0; i < G_N_ELEMENTS(changed); i++) {
        sigaction(changed[i].number, &(struct sigaction){.sa_handler = changed[i].action},
                  &signals->inherited_actions[i]);
        (changed[i].action == SIG_IGN ? sigdelset : sigaddset)(&set, changed[i].number);
    }
    sigprocmask(SIG_BLOCK, &set, &signals->inherited_mask);
    signals->descriptor = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

void signals_restore(const struct signals *signals)
{
    for (size_t i = 0; i < G_N_ELEMENTS(changed); i++)
        sigaction(changed[i].number, &signals->inherited_actions[i], NULL);
    sigprocmask(SIG_SETMASK, &signals->inherited_mask, NULL);
}

static enum signal_meaning meaning_of(const struct signals *signals, int number)
{
    if (number == SIGINT || number == SIGTERM || number == SIGHUP)
        return MEANS_STOP;
    if (sigismember(&signals->inherited_ignored, number) || sigismember(&signals->inherited_mask, number))
        return MEANS_NOTHING;
    switch (number) {
    case SIGCHLD:
    case SIGURG:
    case SIGQUIT:
    case SIGUSR1:
    case SIGUSR2:
        return MEANS_NOTHING;
    case SIGSEGV:
    case SIGBUS:
    case SIGILL:
    case SIGFPE:
    case SIGTRAP:
    case SIGSYS:
        return MEANS_FAULT;
    default:
        return MEANS_LIMIT;
    }
}

bool signals_are_pending(const struct signals *signals)
{
    return poll(&(struct pollfd){signals->descriptor, POLLIN, 0}, 1, 0) > 0;
}

bool signals_read(const struct signals *signals, struct received_signal *received)
{
    struct signalfd_siginfo info;
    if (read(signals->descriptor, &info, sizeof info) != sizeof info)
        return false;
    int number = (int)info.ssi_signo;
    bool from_kernel = info.ssi_code == SI_KERNEL;
    *received = (struct received_signal){
        .number = number,
        .meaning = meaning_of(signals, number),
        .sender = (pid_t)info.ssi_pid,
        .from_terminal = from_kernel && (number == SIGINT || number == SIGQUIT || number == SIGHUP),
        .is_our_own_limit = from_kernel && number == SIGXCPU,
    };
    return true;
}

void signals_die_of(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
}
