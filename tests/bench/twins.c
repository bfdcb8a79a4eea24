/*
 * twins FILE CPU RATIO COMMAND...: what the tracer above us costs a command, as JSON.
 *
 * A shared machine's speed drifts by more than a tracer costs. So two copies of the command take turns of a
 * few milliseconds on one CPU, and the tracer's perf events are on during the turns of one. RATIO lengthens
 * those turns so that both finish together.
 */
#include <dirent.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../workloads/workload.h"

enum {
    TURN_US = 10000,
    SETTLE_US = 300000,
    EVENTS_MAX = 4096
};

static int events[EVENTS_MAX];
static int event_count;

static void borrow_events(pid_t tracer)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", tracer);
    int handle = pidfd_open(tracer, 0);
    DIR *descriptors = opendir(path);
    CHECK(handle >= 0 && descriptors);
    for (const struct dirent *entry; event_count < EVENTS_MAX && (entry = readdir(descriptors));) {
        char target[64] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            strstr(target, "[perf_event]"))
            CHECK((events[event_count++] = pidfd_getfd(handle, (int)strtol(entry->d_name, NULL, 10), 0)) >=
                  0);
    }
    closedir(descriptors);
    if (event_count == 0)
        errx(1, "the parent has no perf events");
}

static void switch_events(unsigned long request)
{
    for (int i = 0; i < event_count; i++)
        CHECK(ioctl(events[i], request, 0) == 0);
}

static pid_t start_stopped(char **command)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        setpgid(0, 0);
        raise(SIGSTOP);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    CHECK(waitpid(child, NULL, WUNTRACED) == child);
    return child;
}

/* Sets `cpu_s` once the copy has finished. */
static void take_turn(pid_t copy, double microseconds, double *cpu_s)
{
    if (*cpu_s > 0)
        return;
    CHECK(kill(-copy, SIGCONT) == 0);
    usleep((useconds_t)microseconds);
    kill(-copy, SIGSTOP);
    int status;
    struct rusage usage;
    if (wait4(copy, &status, WNOHANG, &usage) != copy)
        return;
    if (status != 0)
        errx(1, "the command ended with wait status %#x", status);
    *cpu_s = (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
             (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(2, "usage: twins FILE CPU RATIO COMMAND...");
    pin_to((int)strtol(argv[2], NULL, 10));
    usleep(SETTLE_US);
    borrow_events(getppid());
    pid_t bare = start_stopped(argv + 4);
    pid_t traced = start_stopped(argv + 4);
    double bare_s = 0;
    double traced_s = 0;
    while (bare_s == 0 || traced_s == 0) {
        switch_events(PERF_EVENT_IOC_DISABLE);
        take_turn(bare, TURN_US, &bare_s);
        switch_events(PERF_EVENT_IOC_ENABLE);
        take_turn(traced, TURN_US * strtod(argv[3], NULL), &traced_s);
    }
    FILE *result = fopen(argv[1], "w");
    CHECK(result);
    fprintf(result, "{\"bare_s\": %.6f, \"traced_s\": %.6f}\n", bare_s, traced_s);
    CHECK(fclose(result) == 0);
    return 0;
}
