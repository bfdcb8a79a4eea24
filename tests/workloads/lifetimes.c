/* lifetimes CASE [FILE...]: code that runs where a process, a thread or a mapping is barely there. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define MS 1000000LL

enum {
    ROUNDS = 40
};

FRAME static void work(long long nanoseconds)
{
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        SPIN(100000)
}

static void reap(pid_t child)
{
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

FRAME static void *new_thread(void *unused)
{
    work(2 * MS);
    return unused;
}

static void threads(void)
{
    for (int i = 0; i < 3 * ROUNDS; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, new_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
}

FRAME static void forked(void)
{
    pid_t child = fork();
    if (child == 0) {
        work(5 * MS);
        _exit(0);
    }
    reap(child);
}

FRAME static void vforked(void)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        work(5 * MS); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    reap(child);
}

FRAME static void run_library(const char *path, long long nanoseconds)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());
    void (*outer)(long long) = (void (*)(long long))dlsym(library, "outer");
    static int count;
    long long start = clock_ns(CLOCK_MONOTONIC);
    outer(nanoseconds);
    printf("load%d address=%ju start_ns=%lld end_ns=%lld\n", count++, (uintmax_t)(uintptr_t)outer, start,
           clock_ns(CLOCK_MONOTONIC));
    dlclose(library);
}

static pthread_t main_thread;

FRAME static void *survivor(void *library)
{
    CHECK(pthread_join(main_thread, NULL) == 0);
    wait_at_gate();
    run_library(library, 200 * MS);
    exit(0);
}

static void exit_main_thread(char *library)
{
    pthread_t thread;
    main_thread = pthread_self();
    CHECK(pthread_create(&thread, NULL, survivor, library) == 0);
    pthread_exit(NULL);
}

/* Each program runs under the pid of the one before, unless someone else took it first. */
static void reuse_pid(char **programs)
{
    pid_t pid = 0;
    for (int i = 0; i < ROUNDS; i++) {
        struct clone_args same = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
        pid_t child = pid ? (pid_t)syscall(SYS_clone3, &same, sizeof same) : -1;
        pid = child < 0 ? fork() : child;
        if (pid == 0) {
            execl(programs[i % 2], programs[i % 2], "10", NULL);
            _exit(127);
        }
        reap(pid);
    }
}

static void execute_from_memory(const char *path)
{
    int memory = memfd_create("program", MFD_CLOEXEC);
    CHECK(sendfile(memory, open(path, O_RDONLY), NULL, 1 << 30) > 0);
    fexecve(memory, (char *[]){"program", "300", NULL}, environ);
    err(1, "fexecve");
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "children") == 0) {
        threads();
        for (int i = 0; i < ROUNDS; i++) {
            forked();
            vforked();
        }
    } else if (strcmp(name, "libraries") == 0 && argc == 4) {
        for (int i = 0; i < ROUNDS; i++)
            run_library(argv[2 + i % 2], 10 * MS);
    } else if (strcmp(name, "main-exits") == 0 && argc == 3) {
        exit_main_thread(argv[2]);
    } else if (strcmp(name, "reuse-pid") == 0 && argc == 4) {
        reuse_pid(argv + 2);
    } else if (strcmp(name, "memfd") == 0 && argc == 3) {
        execute_from_memory(argv[2]);
    } else {
        errx(2, "usage: lifetimes children | libraries A B | main-exits A | reuse-pid A B | memfd A");
    }
    return 0;
}
