/* What workloads share. They print what they know about themselves as lines of `name key=number ...`. */
#pragma once

#include <err.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A function that stays a frame of its own, under its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

/* Each step waits for the last, so it costs the same wherever it is. A macro, to stay in the caller's frame.
 */
#define SPIN(steps)                                              \
    for (uint64_t step = 0, value = 3; step < (steps); step++) { \
        value = value * value + 1;                               \
        __asm__ volatile("" : "+r"(value));                      \
    }

#define CHECK(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

static inline long long clock_ns(clockid_t clock)
{
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/*
 * With WORKLOAD_ON_CPU set, the time between this thread's switches; otherwise 0. Unlike CPU time, it
 * includes what a hypervisor steals, from the first call on.
 */
static inline long long on_cpu_ns(void)
{
    static _Thread_local long long before;
    static _Thread_local int counter;
    if (!getenv("WORKLOAD_ON_CPU"))
        return 0;
    if (!counter) {
        struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK};
        CHECK((counter = (int)syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0)) > 0);
        before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    }
    long long count = 0;
    CHECK(read(counter, &count, sizeof count) == sizeof count);
    return before + count;
}

static inline long long seconds_as_ns(const char *text)
{
    return (long long)(strtod(text, NULL) * 1e9);
}

static inline void pin_to(int cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
}

/* Uses this much CPU time, however busy the machine is. */
static inline void burn(long long nanoseconds)
{
    long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        SPIN(100000)
}

/* With WORKLOAD_GATED set, waits for a byte or the end of standard input, so that a test can attach first. */
static inline void wait_at_gate(void)
{
    char byte;
    if (!getenv("WORKLOAD_GATED"))
        return;
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    CHECK(read(STDIN_FILENO, &byte, 1) >= 0);
}
