/* service SECONDS: spends that CPU time in its own code, in generated code and in the kernel. */
#include "workload.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

enum {
    STEPS = 1000000,
    READ_BYTES = 1 << 18
};

typedef void countdown(long steps);

/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const uint8_t countdown_code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};

/* Only the owner can read the perf map, as under a strict umask. */
static countdown *generate(void)
{
    void *code = mmap(NULL, sizeof countdown_code, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, countdown_code, sizeof countdown_code);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    int map = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    CHECK(dprintf(map, "%" PRIxPTR " %zx generated_handler\n", (uintptr_t)code, sizeof countdown_code) > 0);
    close(map);
    return (countdown *)code;
}

static FRAME void native_handler(void)
{
    SPIN(STEPS)
}

static FRAME void serve(countdown *generated, long long nanoseconds)
{
    static char buffer[READ_BYTES];
    int source = open("/dev/urandom", O_RDONLY);
    long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end) {
        native_handler();
        generated(STEPS);
        CHECK(read(source, buffer, sizeof buffer) > 0);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: service SECONDS");
    countdown *generated = generate();
    wait_at_gate();
    serve(generated, seconds_as_ns(argv[1]));
    printf("service pid=%d uid=%u\n", getpid(), getuid());
    return 0;
}
