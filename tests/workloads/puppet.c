/* puppet: does what each line of standard input says, `ACTION COUNT [LIBRARY]`, and answers with one line. */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

enum {
    PAGE = 4096,
    NAP_US = 200,
    CROWD_FAULTS = 50,
    LINE_BYTES = 4096
};

static char *map_page(int protection)
{
    char *page = mmap(NULL, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

static FRAME void touch_page(char *page)
{
    *(volatile char *)page = 1;
}

static FRAME void fault_with(void (*touch)(char *), long count)
{
    char *page = map_page(PROT_READ | PROT_WRITE);
    for (long i = 0; i < count; i++) {
        touch(page);
        CHECK(madvise(page, PAGE, MADV_DONTNEED) == 0);
    }
    munmap(page, PAGE);
}

static void faults(long count)
{
    fault_with(touch_page, count);
}

/* The library takes the place of the previous one, and its `touch` causes the faults. */
static void plugin(long count)
{
    static void *library;
    if (library)
        dlclose(library);
    library = dlopen(strtok(NULL, "\n"), RTLD_NOW);
    CHECK(library != NULL);
    fault_with(*(void (**)(char *))dlsym(library, "touch"), count);
}

static void mappings(long count)
{
    for (long i = 0; i < count; i++)
        munmap(map_page(PROT_READ | PROT_EXEC), PAGE);
}

static void naps(long count)
{
    for (long i = 0; i < count; i++)
        usleep(NAP_US);
}

static void *fault_once(void *unused)
{
    faults(1);
    return unused;
}

static void threads(long count)
{
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, fault_once, NULL) == 0);
        pthread_join(thread, NULL);
    }
}

static void processes(long count)
{
    for (long i = 0; i < count; i++) {
        if (fork() == 0) {
            execl("/bin/true", "true", NULL);
            _exit(1);
        }
        CHECK(wait(NULL) > 0);
    }
}

static void *join_crowd(void *cpus)
{
    CHECK(sched_setaffinity(0, sizeof(cpu_set_t), cpus) == 0);
    faults(CROWD_FAULTS);
    return NULL;
}

/* One thread on each of the first CPUs, all at once. */
static void crowd(long count)
{
    static pthread_t members[CPU_SETSIZE];
    static cpu_set_t places[CPU_SETSIZE];
    CHECK(count <= CPU_SETSIZE);
    for (long i = 0; i < count; i++) {
        CPU_SET(i, &places[i]);
        CHECK(pthread_create(&members[i], NULL, join_crowd, &places[i]) == 0);
    }
    for (long i = 0; i < count; i++)
        pthread_join(members[i], NULL);
}

static const struct {
    const char *name;
    void (*run)(long count);
} actions[] = {
    {"faults", faults},   {"plugin", plugin},       {"mappings", mappings}, {"naps", naps},
    {"threads", threads}, {"processes", processes}, {"crowd", crowd},
};

static void obey(char *line)
{
    const char *name = strtok(line, " ");
    const char *count = strtok(NULL, " ");
    for (size_t i = 0; count && i < sizeof(actions) / sizeof(*actions); i++) {
        if (strcmp(name, actions[i].name) != 0)
            continue;
        long long start = clock_ns(CLOCK_MONOTONIC);
        actions[i].run(strtol(count, NULL, 10));
        dprintf(STDOUT_FILENO, "%s pid=%d start_ns=%lld end_ns=%lld\n", name, getpid(), start,
                clock_ns(CLOCK_MONOTONIC));
        return;
    }
    errx(2, "cannot do '%s'", name);
}

int main(void)
{
    for (char line[LINE_BYTES]; fgets(line, sizeof line, stdin);)
        obey(line);
    return 0;
}
