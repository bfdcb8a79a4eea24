/* stack_shapes SECONDS SHAPE...: spends that much CPU time in `work`, below each shape of stack in turn. */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "workload.h"

enum {
    KIB = 1024,
    MIB = KIB * KIB
};

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static long long duration_ns;
static volatile sig_atomic_t handled;

FRAME static void work(long long nanoseconds)
{
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        SPIN(200000)
}

FRAME static void handler(int number)
{
    work(duration_ns);
    handled = number;
}

FRAME static void interrupted(int flags)
{
    handled = 0;
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) == 0);
    ualarm(5000, 0);
    while (!handled)
        continue;
}

FRAME static void in_signal(void)
{
    interrupted(0);
}

FRAME static void on_alternate_stack(void)
{
    static char stack[64 * KIB];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    interrupted(SA_ONSTACK);
}

FRAME static void with_alloca(void)
{
    KEEP(alloca(1000 + getpid() % 1000));
    work(duration_ns);
}

/* With alloca as well, gcc finds the caller's frame through a DWARF expression. */
FRAME static void realigned(void)
{
    _Alignas(256) char aligned[256];
    KEEP(aligned);
    KEEP(alloca(1000 + getpid() % 1000));
    work(duration_ns);
}

// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void descend(int levels)
{
    if (levels > 1)
        descend(levels - 1);
    else
        work(duration_ns);
    KEEP(levels);
}

FRAME static void recursion(void)
{
    descend(1000);
}

FRAME static void past_the_limit(void)
{
    descend(5000);
}

FRAME static void one_megabyte(void)
{
    char array[MIB];
    KEEP(array);
    work(duration_ns / 100);
}

FRAME static void two_megabytes(void)
{
    char array[2 * MIB];
    KEEP(array);
    one_megabyte();
}

/* Like a Fortran automatic array, whose size differs from call to call. */
FRAME static void automatic_array(size_t bytes)
{
    KEEP(alloca(bytes));
    two_megabytes();
}

FRAME static void large_frames(void)
{
    for (size_t call = 0; call < 100; call++)
        automatic_array(MIB + call % 4 * 300 * KIB);
}

static void *run_large_frames(void *unused)
{
    large_frames();
    return unused;
}

FRAME static void large_frames_in_thread(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 8L * MIB) == 0);
    CHECK(pthread_create(&thread, &attributes, run_large_frames, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

FRAME static void in_kernel(void)
{
    static char buffer[MIB];
    int zero = open("/dev/zero", O_RDONLY);
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + duration_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        CHECK(read(zero, buffer, sizeof buffer) > 0);
}

FRAME static void in_vdso(void)
{
    struct timespec now;
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + duration_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void through_plt(void)
{
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + duration_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 100000; i++)
            pthread_testcancel();
}

FRAME static void work_fully(void)
{
    work(duration_ns);
}

/* It has no unwind data, and leaves a plausible return address where a guess would look. */
void bare_assembly(void (*callee)(void));
__asm__(".text\n.type bare_assembly, @function\nbare_assembly:\n"
#ifdef __aarch64__
        "adr x1, main + 4; stp x30, x1, [sp, -16]!; blr x0; ldr x30, [sp], 16; ret\n"
#else
        "lea main+1(%rip), %rax; push %rax; call *%rdi; pop %rax; ret\n"
#endif
        ".size bare_assembly, . - bare_assembly");

FRAME static void without_unwind_data(void)
{
    bare_assembly(work_fully);
}

FRAME static void below_large_frame(void)
{
    char array[MIB];
    KEEP(array);
    work_fully();
}

FRAME static void in_coroutine(void)
{
    static char stack[64 * KIB];
    ucontext_t caller;
    ucontext_t coroutine;
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, work_fully, 0);
    CHECK(swapcontext(&caller, &coroutine) == 0);
}

#define SHAPE(function)     \
    {                       \
#function, function \
    }

static const struct {
    const char *name;
    void (*run)(void);
} shapes[] = {
    SHAPE(in_signal),    SHAPE(on_alternate_stack),  SHAPE(with_alloca),
    SHAPE(realigned),    SHAPE(recursion),           SHAPE(past_the_limit),
    SHAPE(large_frames), SHAPE(in_kernel),           SHAPE(large_frames_in_thread),
    SHAPE(in_vdso),      SHAPE(in_coroutine),        SHAPE(below_large_frame),
    SHAPE(through_plt),  SHAPE(without_unwind_data),
};

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: stack_shapes SECONDS SHAPE...");
    duration_ns = seconds_as_ns(argv[1]);
    for (char **name = argv + 2; *name; name++) {
        size_t i = 0;
        while (strcmp(shapes[i].name, *name) != 0)
            if (++i == sizeof shapes / sizeof *shapes)
                errx(2, "no shape '%s'", *name);
        long long start = clock_ns(CLOCK_MONOTONIC);
        shapes[i].run();
        printf("%s start_ns=%lld end_ns=%lld\n", *name, start, clock_ns(CLOCK_MONOTONIC));
    }
    return 0;
}
