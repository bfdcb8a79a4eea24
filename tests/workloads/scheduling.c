/* scheduling: goes through each state and each event of the scheduler, one phase after the other. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "workload.h"

enum {
    REPEATS = 20,
    NAP_US = 10000,
    CONTENDED_NS = 200000000,
};

static cpu_set_t allowed;
static int bell[2];

static void run_phase(const char *name, void (*phase)(void))
{
    struct rusage before;
    struct rusage after;
    long long on_cpu = on_cpu_ns();
    long long start = clock_ns(CLOCK_MONOTONIC);
    getrusage(RUSAGE_THREAD, &before);
    phase();
    getrusage(RUSAGE_THREAD, &after);
    long long end = clock_ns(CLOCK_MONOTONIC);
    dprintf(STDOUT_FILENO, "%s tid=%d start_ns=%lld end_ns=%lld waits=%ld preemptions=%ld on_cpu_ns=%lld\n",
            name, gettid(), start, end, after.ru_nvcsw - before.ru_nvcsw, after.ru_nivcsw - before.ru_nivcsw,
            on_cpu_ns() - on_cpu);
}

static void nap(void)
{
    for (int i = 0; i < REPEATS; i++)
        usleep(NAP_US);
}

/* Until such a child exits, its parent waits uninterruptibly. */
static int nap_in_child(void *unused __attribute__((unused)))
{
    return usleep(REPEATS * NAP_US);
}

static void block(void)
{
    static _Alignas(16) char stack[1 << 16];
    CHECK(clone(nap_in_child, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL) > 0);
    wait(NULL);
}

static void *ring(void *unused __attribute__((unused)))
{
    dprintf(STDOUT_FILENO, "ringer tid=%d\n", gettid());
    for (int i = 0; i < REPEATS; i++) {
        usleep(NAP_US);
        CHECK(write(bell[1], "", 1) == 1);
    }
    return NULL;
}

static void listen_to_bell(void)
{
    char byte;
    for (int i = 0; i < REPEATS; i++)
        CHECK(read(bell[0], &byte, 1) == 1);
}

static void compute(void)
{
    burn(CONTENDED_NS);
}

static void *compete(void *unused __attribute__((unused)))
{
    run_phase("rival", compute);
    return NULL;
}

static void run_phase_beside(void *(*companion)(void *), const char *name, void (*phase)(void))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, companion, NULL) == 0);
    run_phase(name, phase);
    pthread_join(thread, NULL);
}

static void migrate(void)
{
    int visits = 0;
    for (int round = 0; round < 3; round++) {
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (!CPU_ISSET(cpu, &allowed))
                continue;
            pin_to(cpu);
            dprintf(STDOUT_FILENO, "visit%d cpu=%d time_ns=%lld\n", visits++, sched_getcpu(),
                    clock_ns(CLOCK_MONOTONIC));
        }
    }
}

int main(void)
{
    CHECK(pipe(bell) == 0 && sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    wait_at_gate();
    run_phase("nap", nap);
    run_phase("block", block);
    run_phase_beside(ring, "listen", listen_to_bell);
    migrate(); /* leaves us, and so the rival, bound to one CPU */
    run_phase_beside(compete, "contend", compute);
    CHECK(prctl(PR_SET_NAME, "first name") == 0 && prctl(PR_SET_NAME, "last name") == 0);
    return 0;
}
