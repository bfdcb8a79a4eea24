/*
 * bursts service SECONDS [SLEEP_US]: a thread that sleeps between short requests, whose halves cost the same,
 *     and now and then does a long job.
 * bursts dialogue ROUNDS: two processes take turns, each on a CPU of its own, and then stay alive.
 */
#include <string.h>
#include <sys/socket.h>

#include "workload.h"

enum {
    STEPS_PER_HALF = 20000,
    REQUESTS_PER_JOB = 500,
    JOB_NS = 15000000,
};

static FRAME void parse(void)
{
    SPIN(STEPS_PER_HALF)
}

static FRAME void look_up(void)
{
    SPIN(STEPS_PER_HALF)
}

static FRAME long long long_job(void)
{
    long long start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    burn(JOB_NS);
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
}

static FRAME void serve(long long duration_ns, useconds_t sleep_us)
{
    long long jobs_ns = 0;
    long long end = clock_ns(CLOCK_MONOTONIC) + duration_ns;
    for (int request = 1; clock_ns(CLOCK_MONOTONIC) < end; request++) {
        parse();
        look_up();
        if (request % REQUESTS_PER_JOB == 0)
            jobs_ns += long_job();
        usleep(sleep_us);
    }
    printf("service pid=%d cpu_ns=%lld jobs_ns=%lld\n", getpid(), clock_ns(CLOCK_PROCESS_CPUTIME_ID),
           jobs_ns);
}

static int nth_allowed_cpu(int n)
{
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    n %= CPU_COUNT(&allowed);
    int cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || n-- > 0)
        cpu++;
    return cpu;
}

static void converse(long rounds)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    int asks = fork() != 0;
    pin_to(nth_allowed_cpu(asks));
    char byte = 0;
    for (long round = 0; round < rounds; round++) {
        CHECK(!asks || write(ends[asks], &byte, 1) == 1);
        CHECK(read(ends[asks], &byte, 1) == 1);
        CHECK(asks || write(ends[asks], &byte, 1) == 1);
    }
    printf("%s pid=%d cpu_ns=%lld\n", asks ? "client" : "server", getpid(),
           clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    CHECK(fflush(stdout) == 0);
    pause();
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    wait_at_gate();
    if (strcmp(argv[1], "service") == 0)
        serve(seconds_as_ns(argv[2]), argc > 3 ? strtoul(argv[3], NULL, 10) : 400);
    else
        converse(strtol(argv[2], NULL, 10));
    return 0;
}
