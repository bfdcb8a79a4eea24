/*
 * The kernel's monotonic clock, at half the cost of asking for it: the processor's counter carries each
 * reading on for a moment. Where CPUs' counters disagree, a time is off by that moment at most.
 */
#pragma once

#include <stdint.h>
#include <time.h>

enum {
    CLOCK_SCALE_BITS = 24
};

/* Each thread has its own. All zeros is ready. */
struct thread_clock {
    uint64_t cycles; /* at the last reading */
    uint64_t ns;
    uint64_t reach; /* the cycles for which that holds */
    uint64_t scale;
    uint64_t latest;
    uint64_t base_cycles; /* from where the rate is measured */
    uint64_t base_ns;
};

/* Before any thread reads its clock. */
void clock_prepare(void);

uint64_t clock_read_ns(clockid_t clock);
uint64_t clock_renew(struct thread_clock *clock);

static inline uint64_t clock_cycles(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t cycles;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(cycles));
    return cycles;
#endif
}

/* Always later than the thread's last. */
static inline uint64_t clock_time(struct thread_clock *clock)
{
    uint64_t passed = clock_cycles() - clock->cycles;
    uint64_t time =
        passed < clock->reach ? clock->ns + (passed * clock->scale >> CLOCK_SCALE_BITS) : clock_renew(clock);
    return clock->latest = time > clock->latest ? time : clock->latest + 1;
}
