#include "record/loop/pace.h"

#include <sched.h>

#define ROUND_INTERVAL (25 * NS_PER_MS)
/* By then the dynamic linker has mapped the first libraries, and a short process still lives. */
#define ROUND_AFTER_EXEC (2 * NS_PER_MS)
#define ROUND_WHILE_POLLING_MOST (5 * NS_PER_S)
#define SYNC_WHILE_POLLING (30 * NS_PER_S)
/* Longer than the period of the kernel's watchdog, whose timer BPF can wake us on. */
#define ROUND_WHILE_CPUS_SLEEP (5 * NS_PER_S)

enum pace pace_of(const struct record_config *config)
{
    if (config->needs.quiet_cpus && sources_all_have(config, SOURCE_CAN_WAIT))
        return PACE_ASLEEP;
    return sources_all_have(config, SOURCE_ONLY_POLLS) ? PACE_POLLING : PACE_BRISK;
}

unsigned pace_home_cpu(void)
{
    cpu_set_t allowed[(1 << STREAM_CPU_BITS) / CPU_SETSIZE] = {0};
    sched_getaffinity(0, sizeof allowed, allowed);
    for (unsigned cpu = 0; cpu < 1U << STREAM_CPU_BITS; cpu++)
        if (CPU_ISSET_S(cpu, sizeof allowed, allowed))
            return cpu;
    return 0;
}

uint64_t pace_round_interval(enum pace pace, const struct record_config *config, bool executed)
{
    if (pace == PACE_ASLEEP)
        return ROUND_WHILE_CPUS_SLEEP;
    if (pace == PACE_POLLING)
        return CLAMP(config_poll_interval(config), CHECKPOINT_INTERVAL, ROUND_WHILE_POLLING_MOST);
    return executed ? ROUND_AFTER_EXEC : ROUND_INTERVAL;
}

bool pace_allows_sync(enum pace pace, uint64_t since_last_ns)
{
    return pace == PACE_BRISK || (pace == PACE_POLLING && since_last_ns >= SYNC_WHILE_POLLING);
}
