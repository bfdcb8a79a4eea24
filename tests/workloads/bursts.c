/*
 * bursts service SECONDS [SLEEP_US]: a thread that sleeps between short requests, whose halves cost the same,
 *     and now and then does a long job. Its `requests_ns` is a lower bound.
 * bursts dialogue ROUNDS: two processes take turns, each on a CPU of its own, and then stay alive.
 * bursts turns COUNT: that many bursts, and the scheduler's count of its turns on a CPU meanwhile.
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
    on_cpu_ns();
    long long end = clock_ns(CLOCK_MONOTONIC) + duration_ns;
    long long quickest = duration_ns;
    long long requests = 0;
    while (clock_ns(CLOCK_MONOTONIC) < end) {
        long long start = clock_ns(CLOCK_MONOTONIC);
        parse();
        look_up();
        long long spent = clock_ns(CLOCK_MONOTONIC) - start;
        quickest = spent < quickest ? spent : quickest;
        if (++requests % REQUESTS_PER_JOB == 0)
            jobs_ns += long_job();
        usleep(sleep_us);
    }
    printf("service pid=%d cpu_ns=%lld on_cpu_ns=%lld jobs_ns=%lld requests_ns=%lld\n", getpid(),
           clock_ns(CLOCK_PROCESS_CPUTIME_ID), on_cpu_ns(), jobs_ns, requests * quickest);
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

static long read_turns(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/schedstat", "r");
    CHECK(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    return strtol(strrchr(line, ' '), NULL, 10);
}

/* The count at the moment that is returned. */
static long long note_turns(long *turns)
{
    for (;;) {
        *turns = read_turns();
        long long now = clock_ns(CLOCK_MONOTONIC);
        if (read_turns() == *turns)
            return now;
    }
}

static void take_turns(long count)
{
    long first = 0;
    long last = 0;
    long long start = note_turns(&first);
    for (long i = 0; i < count; i++) {
        burn(300000);
        usleep(100);
    }
    long long end = note_turns(&last);
    printf("turns tid=%d start_ns=%lld end_ns=%lld turns=%ld\n", getpid(), start, end, last - first);
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    wait_at_gate();
    if (strcmp(argv[1], "service") == 0)
        serve(seconds_as_ns(argv[2]), argc > 3 ? strtoul(argv[3], NULL, 10) : 400);
    else if (strcmp(argv[1], "turns") == 0)
        take_turns(strtol(argv[2], NULL, 10));
    else
        converse(strtol(argv[2], NULL, 10));
    return 0;
}
