/* accounted LOG COMMAND...: appends the CPU time that the kernel charged to the command and its children. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "workload.h"

static long long timeval_ns(struct timeval time)
{
    return time.tv_sec * 1000000000LL + time.tv_usec * 1000LL;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: accounted LOG COMMAND...");
    int log = open(argv[1], O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    CHECK(log >= 0);
    long long start = clock_ns(CLOCK_MONOTONIC);
    pid_t child = fork();
    if (child == 0) {
        execvp(argv[2], argv + 2);
        err(127, "cannot execute %s", argv[2]);
    }
    int status;
    struct rusage usage;
    CHECK(child > 0 && wait4(child, &status, 0, &usage) == child);
    dprintf(log, "%d-%lld pid=%d start_ns=%lld end_ns=%lld cpu_ns=%lld\n", child, start, child, start,
            clock_ns(CLOCK_MONOTONIC), timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
