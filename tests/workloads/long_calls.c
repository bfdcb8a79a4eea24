/* long_calls SECONDS: one call of `outer` that sleeps, computes and sleeps, while a thread waits in one read.
 */
#include <pthread.h>
#include <sys/prctl.h>

#include "workload.h"

static int ends[2];

static void *wait_for_byte(void *unused)
{
    char byte;
    return read(ends[0], &byte, 1) == 1 ? unused : NULL;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void outer(double seconds);

FRAME void outer(double seconds)
{
    usleep((useconds_t)(seconds * 1e6));
    for (double end = seconds_now() + seconds; seconds_now() < end;)
        ;
    usleep((useconds_t)(seconds * 1e6));
    if (prctl(PR_SET_NAME, "renamed") != 0)
        exit(1);
}

int main(int argc, char **argv)
{
    pthread_t reader;
    if (argc != 2 || pipe(ends) != 0 || pthread_create(&reader, NULL, wait_for_byte, NULL) != 0)
        return 2;
    outer(strtod(argv[1], NULL));
    return write(ends[1], "x", 1) != 1 || pthread_join(reader, NULL) != 0;
}
