/* tallied MODE [COUNT]: calls whose number and durations must survive filters, sleep and a full ring. */
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

#include "workload.h"

enum {
    THREADS = 400,
    RING_FILLERS = 5000,
    FIRST_UNUSED_SYSCALL = 390,
    UNUSED_SYSCALLS = 30,
    RECURSION = 20,
};

static long count;
static int never[2], go[2];
static pthread_barrier_t all_done;

static void say(const char *line)
{
    CHECK(write(STDOUT_FILENO, line, strlen(line)) > 0);
}

static void wait_for_byte(int file)
{
    char byte;
    CHECK(read(file, &byte, 1) >= 0);
}

/* Returns how long it took, as seen from inside. */
static FRAME long long request(long long nanoseconds)
{
    long long start = clock_ns(CLOCK_MONOTONIC);
    long long taken = 0;
    while (taken < nanoseconds)
        taken = clock_ns(CLOCK_MONOTONIC) - start;
    return taken;
}

static int compare(const void *one, const void *other)
{
    return (*(const long long *)one > *(const long long *)other) -
           (*(const long long *)one < *(const long long *)other);
}

static void print_percentiles(const char *name, long long *durations)
{
    qsort(durations, (size_t)count, sizeof *durations, compare);
    printf("%s p50=%lld p99=%lld\n", name, durations[(count * 50 + 99) / 100 - 1],
           durations[(count * 99 + 99) / 100 - 1]);
}

/* Most last just over a power of two. What a probe measures lies between the two ways of timing them. */
static void make_requests(void)
{
    long long *inside = calloc(2 * (size_t)count, sizeof *inside);
    CHECK(inside);
    long long *outside = inside + count;
    for (long i = 0; i < count; i++) {
        long long start = clock_ns(CLOCK_MONOTONIC);
        inside[i] = request(i == count / 2 ? 950000 : i % 8 == 7 ? 530000 : 265000);
        outside[i] = clock_ns(CLOCK_MONOTONIC) - start;
    }
    print_percentiles("inside", inside);
    print_percentiles("outside", outside);
    free(inside);
}

static FRAME long long descend(int depth) // NOLINT(misc-no-recursion)
{
    return depth ? descend(depth - 1) + 1 : request(200000);
}

static void recurse(void)
{
    long long inside = 0;
    long long start = clock_ns(CLOCK_MONOTONIC);
    for (long i = 0; i < count; i++)
        inside += descend(RECURSION) - RECURSION;
    printf("descend calls=%ld inside=%lld outside=%lld\n", count * (RECURSION + 1), inside,
           clock_ns(CLOCK_MONOTONIC) - start);
}

static void ask_for_parent(long times)
{
    for (long i = 0; i < times; i++)
        syscall(SYS_getppid);
}

static void *ask_and_sleep(void *unused)
{
    ask_for_parent(count);
    pthread_barrier_wait(&all_done);
    wait_for_byte(never[0]);
    return unused;
}

/* More kinds of call than a thread has tallies. */
static void *sleep_and_flood(void *unused)
{
    pthread_barrier_wait(&all_done);
    wait_for_byte(go[0]);
    for (long i = 0; i < count * UNUSED_SYSCALLS; i++)
        syscall(FIRST_UNUSED_SYSCALL + i % UNUSED_SYSCALLS);
    return unused;
}

static void start_threads(pthread_t *threads, void *(*run)(void *))
{
    CHECK(pthread_barrier_init(&all_done, NULL, THREADS + 1) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, run, NULL) == 0);
    pthread_barrier_wait(&all_done);
    say("waiting\n");
}

/* The modes that wait go on at a byte of standard input, or at its end. */
int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    pthread_t threads[THREADS];
    CHECK(pipe(never) == 0 && pipe(go) == 0);
    if (strcmp(mode, "requests") == 0) {
        make_requests();
    } else if (strcmp(mode, "recursion") == 0) {
        recurse();
    } else if (strcmp(mode, "sleepers") == 0) {
        start_threads(threads, ask_and_sleep);
        wait_for_byte(STDIN_FILENO);
    } else if (strcmp(mode, "spinner") == 0) {
        say("waiting\n");
        ask_for_parent(count);
        for (;;)
            SPIN(100000)
    } else if (strcmp(mode, "flood") == 0) {
        start_threads(threads, sleep_and_flood);
        wait_for_byte(STDIN_FILENO);
        ask_for_parent(RING_FILLERS);
        CHECK(close(go[1]) == 0);
        for (int i = 0; i < THREADS; i++)
            CHECK(pthread_join(threads[i], NULL) == 0);
        say("done\n");
    } else {
        errx(2, "unknown mode");
    }
    return 0;
}
