/* stacks DEPTH FRAME_BYTES STEPS|SECONDSs: computes under a stack of that shape, for a fixed work or time. */
#include <alloca.h>
#include <string.h>

#include "../workloads/workload.h"

FRAME static void compute(const char *amount)
{
    if (strchr(amount, 's')) {
        burn(seconds_as_ns(amount));
        return;
    }
    uint64_t steps = strtoull(amount, NULL, 10);
    SPIN(steps)
}

FRAME static void descend(long depth, size_t frame_bytes, const char *amount)
{
    char *frame = alloca(frame_bytes);
    memset(frame, 1, frame_bytes);
    if (depth > 1)
        descend(depth - 1, frame_bytes, amount);
    else
        compute(amount);
    __asm__ volatile("" : : "r"(frame) : "memory");
}

/* alloca forces a frame pointer, which ordinary recursion must not have. */
FRAME static void recurse(long depth, const char *amount)
{
    if (depth > 1)
        recurse(depth - 1, amount);
    else
        compute(amount);
    __asm__ volatile("" : : "r"(depth), "r"(amount));
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: stacks DEPTH FRAME_BYTES STEPS|SECONDSs");
    long depth = strtol(argv[1], NULL, 10);
    size_t frame_bytes = strtoul(argv[2], NULL, 10);
    if (frame_bytes)
        descend(depth, frame_bytes, argv[3]);
    else
        recurse(depth, argv[3]);
    return 0;
}
