/* phases SECONDS FOLDER: works, naps, writes and starts short processes, in two halves, and says how much. */
#include <fcntl.h>
#include <sys/wait.h>

#include "workload.h"

enum {
    WRITES_PER_ROUND = 20,
    ROUNDS_PER_CHILD = 10,
    STEPS = 100000,
    NAP_US = 50,
    BYTES = 7,
};

static long rounds;
static long children;

static uint64_t time_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void end_round(int file)
{
    for (int i = 0; i < WRITES_PER_ROUND; i++)
        if (write(file, "written", BYTES) != BYTES)
            exit(1);
    usleep(NAP_US);
    if (++rounds % ROUNDS_PER_CHILD)
        return;
    if (fork() == 0)
        _exit(write(file, "a child", BYTES) != BYTES);
    children += wait(NULL) > 0;
}

static FRAME void early(void)
{
    SPIN(STEPS)
}

static FRAME void late(void)
{
    SPIN(STEPS + 1)
}

static void run_half(const char *name, void (*work)(void), uint64_t cpu_ns)
{
    int file = open(name, O_WRONLY | O_CREAT | O_APPEND, 0600);
    for (uint64_t end = time_on(CLOCK_THREAD_CPUTIME_ID) + cpu_ns; time_on(CLOCK_THREAD_CPUTIME_ID) < end;) {
        work();
        end_round(file);
    }
    close(file);
}

int main(int argc, char **argv)
{
    if (argc != 3 || chdir(argv[2]) != 0)
        return 2;
    uint64_t half_ns = (uint64_t)(strtod(argv[1], NULL) * 1e9 / 2);
    on_cpu_ns();
    run_half("early", early, half_ns);
    run_half("late", late, half_ns);
    printf("phases cpu_ns=%llu on_cpu_ns=%lld writes=%ld children=%ld\n",
           (unsigned long long)time_on(CLOCK_THREAD_CPUTIME_ID), on_cpu_ns(),
           rounds * WRITES_PER_ROUND + children + 1, children);
    return 0;
}
