/* split SECONDS: spends that CPU time in two functions, three parts to one. */
#include "workload.h"

enum {
    STEPS_PER_PART = 1000000
};

static long long heavy_on_cpu_ns;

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
        long long start = on_cpu_ns();
        heavy();
        heavy_on_cpu_ns += on_cpu_ns() - start;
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
    printf("split pid=%d start_ns=%lld cpu_ns=%lld on_cpu_ns=%lld heavy_on_cpu_ns=%lld\n", getpid(), start,
           clock_ns(CLOCK_THREAD_CPUTIME_ID), on_cpu_ns(), heavy_on_cpu_ns);
    return 0;
}
