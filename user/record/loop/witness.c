#include "record/loop/witness.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"

/* A group is signalled one member after the other, and timeout(1) signals us before the group. */
enum {
    DELIVERY_NS = 5000000,
    ANSWER_MS = 250
};

struct signal_question {
    int signal_number;
    int patience_ns;
};

/* Its number, or -1 if it does not come. */
static int take_signal(struct signal_question question)
{
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, question.signal_number);
    return sigtimedwait(&asked, NULL, &(struct timespec){.tv_nsec = question.patience_ns});
}

static _Noreturn void answer(int channel)
{
    dup2(channel, STDIN_FILENO);
    close_range(STDOUT_FILENO, ~0U, 0);
    prctl(PR_SET_NAME, "signal-witness");
    for (struct signal_question question;
         chdir("/") == 0 && read(STDIN_FILENO, &question, sizeof question) == sizeof question;) {
        int received = take_signal(question);
        send(STDIN_FILENO, &received, sizeof received, MSG_NOSIGNAL);
    }
    _exit(0);
}

int witness_start(void)
{
    int ends[2];
    /* A container's first process is signalled from outside, and so alone. */
    if (getpid() == 1 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    /* Through a second fork, so that the command stays our only child. */
    pid_t parent = fork();
    if (parent == 0) {
        if (fork() == 0)
            answer(ends[1]);
        _exit(0);
    }
    io_close(&ends[1]);
    if (parent > 0)
        waitpid(parent, NULL, 0);
    return ends[0];
}

static bool ask(int witness, struct signal_question question)
{
    int received = 0;
    /* An answer that came too late. */
    while (recv(witness, &received, sizeof received, MSG_DONTWAIT) > 0)
        continue;
    return send(witness, &question, sizeof question, MSG_NOSIGNAL) > 0 &&
           poll(&(struct pollfd){witness, POLLIN, 0}, 1, ANSWER_MS) > 0 &&
           recv(witness, &received, sizeof received, 0) > 0 && received == question.signal_number;
}

bool witness_also_received(int witness, int signal_number)
{
    if (!ask(witness, (struct signal_question){signal_number, DELIVERY_NS}))
        return false;
    /* Only real-time signals queue. Another that came since we read ours may have counted as the same one for
     * the witness, and would then pass for one that was sent to us alone. */
    const struct signal_question again = {signal_number, 0};
    while (signal_number < SIGRTMIN && take_signal(again) > 0 && ask(witness, again))
        continue;
    return true;
}
