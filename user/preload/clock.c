#include "preload/clock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/settings.h"

enum {
    SECOND_NS = 1000000000,
    REACH_NS = 100000,
    UNDISTURBED_NS = 400, /* for two readings */
    RATE_LEAST_NS = 2000000,
};

static uint64_t namespace_offset;

/* The kernel stamps its records without the offset of a time namespace. */
void clock_prepare(void)
{
    char text[128] = "";
    int file = open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    if (read(file, text, sizeof text - 1) > 0 && strncmp(text, "monotonic", strlen("monotonic")) == 0) {
        char *rest = NULL;
        namespace_offset = (uint64_t)strtoll(text + strlen("monotonic"), &rest, 10) * SECOND_NS;
        namespace_offset += strtoull(rest, NULL, 10);
    }
    close(file);
}

RARE uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

RARE uint64_t clock_renew(struct thread_clock *clock)
{
    uint64_t before = clock_read_ns(CLOCK_MONOTONIC) - namespace_offset;
    uint64_t cycles = clock_cycles();
    uint64_t after = clock_read_ns(CLOCK_MONOTONIC) - namespace_offset;
    clock->reach = 0;
    if (after - before > UNDISTURBED_NS)
        return after;
    clock->cycles = cycles;
    clock->ns = before + (after - before) / 2;
    uint64_t passed_ns = clock->ns - clock->base_ns;
    if (passed_ns > SECOND_NS || cycles <= clock->base_cycles) {
        clock->base_cycles = cycles;
        clock->base_ns = clock->ns;
    } else if (passed_ns >= RATE_LEAST_NS) {
        clock->scale = (passed_ns << CLOCK_SCALE_BITS) / (cycles - clock->base_cycles);
    }
    if (clock->scale)
        clock->reach = ((uint64_t)REACH_NS << CLOCK_SCALE_BITS) / clock->scale;
    return after;
}
