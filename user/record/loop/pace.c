#include "record/loop/pace.h"

#include "features/cpu_activity/record_idle.h"

#define ROUND_INTERVAL (25 * NS_PER_MS)
/* By then the dynamic linker has mapped the first libraries, and a short process still lives. */
#define ROUND_AFTER_EXEC (2 * NS_PER_MS)
#define ROUND_WHILE_POLLING_MOST (5 * NS_PER_S)
#define SYNC_WHILE_POLLING (30 * NS_PER_S)
/* Longer than the period of the kernel's watchdog, whose timer BPF can wake us on. */
#define ROUND_WHILE_CPUS_SLEEP (5 * NS_PER_S)

enum pace pace_of(const struct record_config *config, const struct tracer *tracer)
{
    if (idle_lets_cpus_sleep(config))
        return PACE_ASLEEP;
    FOR_SOURCES_WITH (create, active, tracer)
        if (active->source != &polled_source && active->source != &process_totals_source)
            return PACE_BRISK;
    return PACE_POLLING;
}

uint64_t pace_round_interval(enum pace pace, const struct record_config *config, bool executed)
{
    if (pace == PACE_ASLEEP)
        return ROUND_WHILE_CPUS_SLEEP;
    if (pace == PACE_POLLING)
        return CLAMP(polled_interval(&config->polled), CHECKPOINT_INTERVAL, ROUND_WHILE_POLLING_MOST);
    return executed ? ROUND_AFTER_EXEC : ROUND_INTERVAL;
}

bool pace_allows_sync(enum pace pace, uint64_t since_last_ns)
{
    return pace == PACE_BRISK || (pace == PACE_POLLING && since_last_ns >= SYNC_WHILE_POLLING);
}
