#include "stacks/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/message.h"

enum {
    STATM_DATA_FIELD = 5
};

static uint64_t data_bytes_in_use(void)
{
    g_autofree char *statm = NULL;
    if (!g_file_get_contents("/proc/self/statm", &statm, NULL, NULL))
        return 0;
    char *at = statm;
    uint64_t pages = 0;
    for (int field = 0; field <= STATM_DATA_FIELD; field++)
        pages = strtoull(at, &at, 10);
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

static void confine(const struct isolation_limits *limits)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
    for (size_t i = 0; i < G_N_ELEMENTS(crashes); i++)
        signal(crashes[i], SIG_DFL);
    /* Ends a child that hangs after its parent was killed. SIGALRM may be meant for the recorded command. */
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = limits->milliseconds / 1000 + 2},
                      NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* Unlike RLIMIT_AS, this leaves room to map a large debug file. */
    rlim_t data = data_bytes_in_use() + limits->memory_bytes;
    setrlimit(RLIMIT_DATA, &(struct rlimit){data, data});
    /* The caller reports a failure, in its own words. */
    if (message_verbosity() < VERBOSITY_DEBUG)
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
}

void isolation_serve(isolated_job job, void *context, const struct isolation_limits *limits, int output)
{
    confine(limits);
    gsize size = 0;
    const void *result = g_bytes_get_data(job(context), &size);
    FILE *stream = fdopen(output, "w");
    bool sent = stream && fwrite(&size, sizeof size, 1, stream) == 1 &&
                (size == 0 || fwrite(result, size, 1, stream) == 1) && fflush(stream) == 0;
    _exit(sent ? EXIT_SUCCESS : EXIT_FAILURE);
}

static bool read_before(int64_t deadline_us, int input, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        int64_t left_us = deadline_us - g_get_monotonic_time();
        if (left_us <= 0)
            return false;
        if (poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, (int)(left_us / 1000) + 1) <= 0)
            continue;
        ssize_t count = read(input, (char *)buffer + done, size - done);
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

static GBytes *receive(int64_t deadline_us, int input, uint64_t largest)
{
    gsize size = 0;
    if (!read_before(deadline_us, input, &size, sizeof size) || size > largest)
        return NULL;
    char *result = g_malloc(size);
    if (read_before(deadline_us, input, result, size))
        return g_bytes_new_take(result, size);
    g_free(result);
    return NULL;
}

static GBytes *await_child(pid_t child, int input, const struct isolation_limits *limits, GError **error)
{
    int64_t deadline_us = g_get_monotonic_time() + (int64_t)limits->milliseconds * 1000;
    GBytes *result = receive(deadline_us, input, limits->memory_bytes);
    if (!result)
        kill(child, SIGKILL);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;

    if (result)
        return result;
    if (g_get_monotonic_time() >= deadline_us)
        fail(error, "it took more than %g s", limits->milliseconds / 1e3);
    else if (WIFSIGNALED(status))
        fail(error, "it crashed or ran out of memory (SIG%s)", sigabbrev_np(WTERMSIG(status)));
    else
        fail(error, "it failed or ran out of memory");
    return NULL;
}

GBytes *isolation_run(isolated_job job, void *context, const struct isolation_limits *limits, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        fail(error, "no pipe could be made (%s)", g_strerror(errno));
        return NULL;
    }
    /* libdw calls exit() when memory runs out, which would write our buffered output a second time. */
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        isolation_serve(job, context, limits, ends[1]);
    }
    if (child < 0)
        fail(error, "no process could be started (%s)", g_strerror(errno));
    close(ends[1]);
    GBytes *result = child > 0 ? await_child(child, ends[0], limits, error) : NULL;
    close(ends[0]);
    return result;
}

GBytes *isolation_spawn(char *const *arguments, int input, const struct isolation_limits *limits,
                        GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        fail(error, "no pipe could be made (%s)", g_strerror(errno));
        return NULL;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child = 0;
    int failure = posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        fail(error, "no process could be started (%s)", g_strerror(failure));
    close(ends[1]);
    GBytes *result = failure ? NULL : await_child(child, ends[0], limits, error);
    close(ends[0]);
    return result;
}
