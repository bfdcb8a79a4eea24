/* thread_exec COMMAND...: executes the command from a second thread, which thereby takes over the pid. */
#include <pthread.h>

#include "workload.h"

static void *execute(void *command)
{
    execvp(*(char **)command, command);
    err(127, "cannot execute %s", *(char **)command);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: thread_exec COMMAND...");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, execute, argv + 1) == 0);
    pthread_join(thread, NULL);
    return 1;
}
