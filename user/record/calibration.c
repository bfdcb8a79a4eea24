#include "record/calibration.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "perf/events.h"

#define INTERRUPT_PERIOD (200 * NS_PER_US)
#define SPIN_MOST (10 * NS_PER_MS)

enum {
    READINGS = 64,
    TRIES = 4,
    INTERRUPTS = 15,
};

static double time_least(uint64_t (*step)(void))
{
    uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        uint64_t start = clock_now();
        for (int i = 0; i < READINGS; i++)
            step();
        uint64_t elapsed = clock_now() - start;
        least = MIN(least, elapsed);
    }
    return (double)least / READINGS;
}

double calibrate_clock(void)
{
    return time_least(clock_now);
}

static uint64_t call_kernel(void)
{
    return (uint64_t)getppid();
}

double calibrate_syscall(void)
{
    return time_least(call_kernel);
}

static int compare_pauses(const void *one, const void *other)
{
    uint64_t first = *(const uint64_t *)one;
    uint64_t second = *(const uint64_t *)other;
    return (first > second) - (first < second);
}

/* Only the pauses in which the timer wrote to its ring: on a busy machine, most others are longer. */
static unsigned time_interrupts(const volatile struct perf_event_mmap_page *ring, uint64_t *pauses)
{
    unsigned count = 0;
    uint64_t head = ring->data_head;
    uint64_t last = clock_now();
    for (uint64_t before_last = last, ran = 0; count < INTERRUPTS && ran < SPIN_MOST;) {
        uint64_t new_head = ring->data_head;
        uint64_t now = clock_now();
        if (new_head != head)
            pauses[count++] = now - before_last;
        ran += MIN(now - last, INTERRUPT_PERIOD);
        head = new_head;
        before_last = last;
        last = now;
    }
    return count;
}

uint64_t calibrate_interrupt(void)
{
    struct perf_event_attr timer = {.size = sizeof timer,
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = INTERRUPT_PERIOD};
    AUTO_CLOSE int event = event_open(&timer, 0, -1);
    size_t bytes = 2 * (size_t)getpagesize();
    void *ring = mmap(NULL, bytes, PROT_READ, MAP_SHARED, event, 0);
    if (ring == MAP_FAILED)
        return 0;
    uint64_t pauses[INTERRUPTS];
    unsigned count = time_interrupts(ring, pauses);
    munmap(ring, bytes);
    qsort(pauses, count, sizeof *pauses, compare_pauses);
    /* The first ones find the caches cold, and others end in a switch. */
    return count ? pauses[count / 3] : 0;
}
