/*
 * every_source [DISK]: a known number of what each source records, all below work(). With a disk, it also
 * causes block requests and soft interrupts. Built with WITH_RUNTIMES, it also uses MPI and OpenMP, whose
 * libraries rule out return probes.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/socket.h>
#include <ucontext.h>
#include <xmmintrin.h>
#ifdef WITH_RUNTIMES
#include <mpi.h>
#endif

#include "workload.h"

enum {
    ROUNDS = 4,
    NAP_US = 5000,
    COMPUTE_NS = 10000000,
    PAGE = 4096,
    PAGES = 200,
    WRITES = 9,
    WRITE_BYTES = 4099,
    QUESTIONS = 7,
    PACKETS = 5,
};

static volatile double zero, one = 1, huge = 1e308, result;
static volatile int traps;
static _Alignas(PAGE) char buffer[2 * PAGE];

static FRAME long probed_leaf(long number)
{
    SPIN(1000)
    return 3 * number;
}

static FRAME void compute(void)
{
    long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + COMPUTE_NS;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        SPIN(1000000)
}

static FRAME int probed_nap(void)
{
    return usleep(NAP_US);
}

static FRAME void ask_kernel(void)
{
    for (int i = 0; i < QUESTIONS; i++)
        CHECK(getsid(0) >= 0);
    CHECK(chdir("") != 0);
}

static FRAME void write_file(int file)
{
    for (int i = 0; i < WRITES; i++)
        CHECK(write(file, buffer, WRITE_BYTES) == WRITE_BYTES);
    CHECK(pread(file, buffer, 100, 0) == 100);
}

static void mask_exceptions(int signal, siginfo_t *details, void *context)
{
    (void)signal;
    (void)details;
    traps++;
    ((ucontext_t *)context)->uc_mcontext.fpregs->mxcsr |= _MM_MASK_MASK;
}

static FRAME void divide(void)
{
    _mm_setcsr(_MM_MASK_MASK & ~_MM_MASK_DIV_ZERO);
    result = one / zero;
    _mm_setcsr(_MM_MASK_MASK);
}

static FRAME void use_runtimes(int round)
{
    (void)round;
#ifdef WITH_RUNTIMES
    int in[3];
    MPI_Sendrecv(buffer, 3, MPI_INT, 0, round, in, 3, MPI_INT, 0, round, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#pragma omp parallel num_threads(2)
    {
#pragma omp critical
        result = one;
    }
#endif
}

static FRAME void use_devices(const char *path)
{
    int disk = open(path, O_WRONLY | O_DIRECT);
    CHECK(pwrite(disk, buffer, sizeof buffer, 0) == sizeof buffer && close(disk) == 0);
    struct sockaddr_in self = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int loop = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(bind(loop, (struct sockaddr *)&self, sizeof self) == 0);
    CHECK(getsockname(loop, (struct sockaddr *)&self, &(socklen_t){sizeof self}) == 0);
    for (int i = 0; i < PACKETS; i++)
        CHECK(sendto(loop, buffer, 1, 0, (struct sockaddr *)&self, sizeof self) == 1);
    CHECK(close(loop) == 0);
}

static FRAME long probed_round(int round, int file, const char *disk)
{
    STAP_PROBE2(every, round, round, -round);
    long sum = probed_leaf(round);
    compute();
    ask_kernel();
    write_file(file);
    divide();
    use_runtimes(round);
    if (disk)
        use_devices(disk);
    CHECK(probed_nap() == 0);
    return sum + probed_leaf(round + 1);
}

static FRAME void touch_pages(volatile char *pages)
{
    for (long i = 0; i < PAGES; i++)
        pages[i * PAGE] = 1;
}

static FRAME void *overflow_and_fault(void *pages)
{
    result = huge * huge;
    touch_pages(pages);
    printf("second tid=%d\n", gettid());
    return NULL;
}

static FRAME void work(const char *disk)
{
    int file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(file >= 0);
    CHECK(sigaction(SIGFPE, &(struct sigaction){.sa_sigaction = mask_exceptions, .sa_flags = SA_SIGINFO},
                    NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        long long begin = clock_ns(CLOCK_MONOTONIC);
        CHECK(probed_round(round, file, disk) == 6 * round + 3);
        printf("round%d begin=%lld end=%lld\n", round, begin, clock_ns(CLOCK_MONOTONIC));
    }
    CHECK(close(file) == 0);

    size_t bytes = (size_t)PAGES * PAGE;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    pthread_t second;
    CHECK(pthread_create(&second, NULL, overflow_and_fault, pages) == 0 && pthread_join(second, NULL) == 0);
}

int main(int count, char **arguments)
{
#ifdef WITH_RUNTIMES
    MPI_Init(&count, &arguments);
#endif
    /* In a guest. The recorder may keep the other CPU busy, so only this one is sure to idle in a nap. */
    if (count > 1)
        pin_to(1);
    work(count > 1 ? arguments[1] : NULL);
    printf("main tid=%d traps=%d disk_bytes=%zu\n", gettid(), traps, count > 1 ? ROUNDS * sizeof buffer : 0);
#ifdef WITH_RUNTIMES
    MPI_Finalize();
#endif
    return 0;
}
