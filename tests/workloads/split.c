/* split SECONDS: spends that CPU time in two functions, three parts to one. */
#include "workload.h"

enum {
    STEPS_PER_PART = 1000000
};

static FRAME void heavy(void)
{
    SPIN(3 * STEPS_PER_PART)
}

static FRAME void light(void)
{
    SPIN(STEPS_PER_PART)
}

static FRAME void work(long long nanoseconds)
{
    long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end) {
        heavy();
        light();
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: split SECONDS");
    wait_at_gate();
    long long start = clock_ns(CLOCK_MONOTONIC);
    work(seconds_as_ns(argv[1]));
    printf("split pid=%d start_ns=%lld cpu_ns=%lld\n", getpid(), start, clock_ns(CLOCK_THREAD_CPUTIME_ID));
    return 0;
}
