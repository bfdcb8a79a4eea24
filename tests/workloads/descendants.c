/*
 * descendants WAY [NUMBER]: calls `counted` in ways that are hard for probes to follow.
 *
 *   once          after the gate
 *   tree ROUNDS   at once in new processes, programs and threads, which all take turns on one CPU
 *   hot SECONDS   between very many calls of `hot`, all inside one call of `lasting`
 *   copy          from a copy of its code at another address
 */
#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

enum {
    PAGE = 4096,
    CALLS_PER_ROUND = 5,
};

static char *self;

/* It refers to no address, so a copy of it works anywhere. */
FRAME __attribute__((aligned(PAGE))) static void counted(void){SPIN(100)}

FRAME static void hot(void){SPIN(10)}

FRAME static long lasting(long long nanoseconds)
{
    long rounds = 0;
    for (long long end = clock_ns(CLOCK_MONOTONIC) + nanoseconds; clock_ns(CLOCK_MONOTONIC) < end; rounds++) {
        counted();
        for (int i = 0; i < 1000; i++)
            hot();
        SPIN(200000)
    }
    return rounds;
}

static void await(pid_t child)
{
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void in_child(void (*work)(void))
{
    pid_t child = fork();
    if (child == 0) {
        work();
        _exit(0);
    }
    await(child);
}

static void in_new_program(void)
{
    pid_t child = 0;
    CHECK(posix_spawn(&child, self, NULL, NULL, (char *[]){self, "once", NULL}, (char *[]){NULL}) == 0);
    await(child);
}

static void *spawn_from_thread(void *unused)
{
    counted();
    in_new_program();
    return unused;
}

static void run_round(void)
{
    pthread_t thread;
    in_child(counted);
    in_new_program();
    CHECK(pthread_create(&thread, NULL, spawn_from_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    counted();
}

static void call_copy(void)
{
    void *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(copy != MAP_FAILED);
    memcpy(copy, (const void *)counted, PAGE);
    __builtin___clear_cache(copy, (char *)copy + PAGE);
    ((void (*)(void))copy)();
}

int main(int argc, char **argv)
{
    self = argv[0];
    const char *way = argc > 1 ? argv[1] : "";
    wait_at_gate();
    if (strcmp(way, "once") == 0) {
        counted();
    } else if (strcmp(way, "copy") == 0) {
        call_copy();
    } else if (strcmp(way, "tree") == 0 && argc == 3) {
        long rounds = strtol(argv[2], NULL, 10);
        pin_to(sched_getcpu());
        for (long i = 0; i < rounds; i++)
            in_child(run_round);
        printf("calls counted=%ld\n", rounds * CALLS_PER_ROUND);
    } else if (strcmp(way, "hot") == 0 && argc == 3) {
        long rounds = lasting(seconds_as_ns(argv[2]));
        printf("calls counted=%ld hot=%ld lasting=1\n", rounds, 1000 * rounds);
    } else {
        errx(2, "usage: descendants once | tree ROUNDS | hot SECONDS | copy");
    }
    return 0;
}
