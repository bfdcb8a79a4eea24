/* threads COUNT: creates and joins empty threads, one after the other. */
#include <pthread.h>

#include "../workloads/workload.h"

static void *do_nothing(void *unused)
{
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: threads COUNT");
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    return 0;
}
