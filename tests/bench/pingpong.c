/* pingpong ROUNDS: two threads pass a byte through pipes. Prints the kernel's count of their switches. */
#include <pthread.h>
#include <sys/resource.h>

#include "../workloads/workload.h"

static int there[2];
static int back[2];

static void *answer(void *unused)
{
    char byte;
    while (read(there[0], &byte, 1) == 1)
        CHECK(write(back[1], &byte, 1) == 1);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: pingpong ROUNDS");
    pthread_t partner;
    CHECK(pipe(there) == 0 && pipe(back) == 0);
    CHECK(pthread_create(&partner, NULL, answer, NULL) == 0);
    char byte = 0;
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        CHECK(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);

    /* Before the partner exits: its last switch comes after its end in a trace. */
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    printf("pingpong switches=%ld\n", usage.ru_nvcsw + usage.ru_nivcsw);
    close(there[1]);
    CHECK(pthread_join(partner, NULL) == 0);
    return 0;
}
