/* stopwatch FILE CPU|any COMMAND...: times a command from inside a tracer, and writes the result as JSON. */
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../workloads/workload.h"

static double in_seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: stopwatch FILE CPU|any COMMAND...");
    if (strcmp(argv[2], "any") != 0)
        pin_to((int)strtol(argv[2], NULL, 10));

    long long start = clock_ns(CLOCK_MONOTONIC);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        execvp(argv[3], argv + 3);
        err(127, "%s", argv[3]);
    }
    int status;
    struct rusage usage;
    CHECK(wait4(child, &status, 0, &usage) == child);
    double elapsed = (double)(clock_ns(CLOCK_MONOTONIC) - start) / 1e9;
    if (status != 0)
        errx(1, "%s ended with wait status %#x", argv[3], status);

    FILE *result = fopen(argv[1], "w");
    CHECK(result);
    fprintf(result, "{\"wall_s\": %.9f, \"cpu_s\": %.6f, \"peak_bytes\": %ld}\n", elapsed,
            in_seconds(usage.ru_utime) + in_seconds(usage.ru_stime), usage.ru_maxrss * 1024);
    CHECK(fclose(result) == 0);
    return 0;
}
