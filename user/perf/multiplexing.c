#include "perf/multiplexing.h"

/* A few of the kernel's turns, which last a tick each. */
#define MEMORY_NS 1e7
/* A shorter turn shows the switch or interrupt at its edge more than the program. */
#define LEAST_TURN_NS 2e4

void scaled_count_add(struct scaled_count *count, uint64_t gain, uint64_t elapsed_ns, uint64_t missed_ns)
{
    missed_ns = missed_ns < elapsed_ns ? missed_ns : elapsed_ns;
    double running_ns = (double)(elapsed_ns - missed_ns);
    count->counted += gain;
    count->missed_ns += missed_ns;
    count->owed_ns += missed_ns;
    double kept = MEMORY_NS / (MEMORY_NS + running_ns);
    count->recent_count = count->recent_count * kept + (double)gain;
    count->recent_ns = count->recent_ns * kept + running_ns;
    if (count->recent_ns >= LEAST_TURN_NS)
        scaled_count_settle(count, count);
}

void scaled_count_settle(struct scaled_count *count, const struct scaled_count *others)
{
    if (count->owed_ns == 0 || others->recent_ns <= 0)
        return;
    count->estimated += (double)count->owed_ns * others->recent_count / others->recent_ns;
    count->owed_ns = 0;
}
