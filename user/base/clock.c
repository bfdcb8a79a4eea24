#include "base/clock.h"

#include <glib.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"

static uint64_t namespace_offset;

static void read_namespace_offset(void)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/self/timens_offsets", &text, NULL, NULL) ||
        !g_str_has_prefix(text, "monotonic"))
        return;
    char *rest = NULL;
    namespace_offset = (uint64_t)strtoll(text + strlen("monotonic"), &rest, 10) * NS_PER_S;
    namespace_offset += strtoull(rest, NULL, 10);
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t clock_now(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_namespace_offset);
    return read_clock(CLOCK_MONOTONIC) - namespace_offset;
}

uint64_t clock_cpu_time(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t clock_offset(clockid_t clock)
{
    uint64_t before = clock_now();
    if (clock == CLOCK_MONOTONIC)
        return namespace_offset;
    uint64_t reading = read_clock(clock);
    return reading - before - (clock_now() - before) / 2;
}
