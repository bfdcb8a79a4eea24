/* repeat faults|syscalls|threads|processes COUNT: causes exactly that many of one kind of event. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "workload.h"

enum {
    PAGE = 4096
};

static FRAME void cause_faults(long count)
{
    char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    madvise(pages, count * PAGE, MADV_NOHUGEPAGE);
    for (long i = 0; i < count; i++)
        ((volatile char *)pages)[i * PAGE] = 1;
}

static FRAME void cause_syscalls(long count)
{
    for (long i = 0; i < count; i++)
        CHECK(getppid() >= 0);
}

static void *do_nothing(void *argument)
{
    return argument;
}

static void cause_threads(long count)
{
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
        pthread_join(thread, NULL);
    }
}

static void cause_processes(long count)
{
    for (long i = 0; i < count; i++) {
        if (fork() == 0)
            _exit(7);
        CHECK(wait(NULL) > 0);
    }
}

static const struct {
    const char *name;
    void (*cause)(long count);
} kinds[] = {
    {"faults", cause_faults},
    {"syscalls", cause_syscalls},
    {"threads", cause_threads},
    {"processes", cause_processes},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 3 && i < sizeof(kinds) / sizeof(*kinds); i++) {
        if (strcmp(argv[1], kinds[i].name) != 0)
            continue;
        struct rusage before;
        struct rusage after;
        wait_at_gate();
        long long start = clock_ns(CLOCK_MONOTONIC);
        getrusage(RUSAGE_SELF, &before);
        kinds[i].cause(strtol(argv[2], NULL, 10));
        getrusage(RUSAGE_SELF, &after);
        long long end = clock_ns(CLOCK_MONOTONIC);
        printf("repeat pid=%d start_ns=%lld end_ns=%lld faults=%ld\n", getpid(), start, end,
               after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt);
        return 0;
    }
    errx(2, "usage: repeat faults|syscalls|threads|processes COUNT");
}
