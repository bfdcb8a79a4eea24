/* family SECONDS: a thread, a child and a grandchild start before the gate, and as many after it. All work.
 */
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

static long long work_ns;
static int gate[2]; /* reads return once the write end is closed */

static FRAME void live(const char *name)
{
    char byte;
    CHECK(prctl(PR_SET_NAME, name) == 0);
    CHECK(read(gate[0], &byte, 1) == 0);
    burn(work_ns);
    dprintf(STDOUT_FILENO, "%s pid=%d tid=%d ppid=%d\n", name, getpid(), gettid(), getppid());
}

static void *run_thread(void *name)
{
    live(name);
    return NULL;
}

static pthread_t start_thread(const char *name)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_thread, (void *)name) == 0);
    return thread;
}

static void reap_children(void)
{
    while (wait(NULL) > 0)
        continue;
}

/* Returns once both exist. */
static void start_descendants(const char *child, const char *grandchild)
{
    int born[2];
    char byte;
    CHECK(pipe(born) == 0);
    if (fork() == 0) {
        close(gate[1]);
        const char *name = fork() == 0 ? grandchild : child;
        close(born[1]);
        live(name);
        reap_children();
        _exit(0);
    }
    close(born[1]);
    CHECK(read(born[0], &byte, 1) == 0);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: family SECONDS");
    work_ns = seconds_as_ns(argv[1]);
    CHECK(pipe(gate) == 0);
    start_descendants("old-child", "old-grandchild");
    pthread_t old_thread = start_thread("old-thread");
    wait_at_gate();
    close(gate[1]);
    gate[1] = -1;
    start_descendants("new-child", "new-grandchild");
    pthread_t new_thread = start_thread("new-thread");
    live("family");
    pthread_join(old_thread, NULL);
    pthread_join(new_thread, NULL);
    reap_children();
    return 0;
}
