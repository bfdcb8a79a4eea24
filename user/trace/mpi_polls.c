#include "trace/mpi_polls.h"

#include <glib.h>

enum {
    LOOP_GAP_NS = 2000,
    NAP_CPU_NS = 50000,
    /* Longer gaps, as from interrupts, may together take this part of the time in polls. */
    CREDIT_SHARE = 16,
};

uint64_t poll_chain_join(struct poll_chain *chain, uint64_t time)
{
    uint64_t gap = time - MIN(time, chain->until);
    uint64_t excused = chain->excused_ns + LOOP_GAP_NS;
    uint64_t cost = gap - MIN(gap, excused);
    if (!chain->is_open || cost > chain->credit_ns) {
        *chain = (struct poll_chain){0};
        return time;
    }
    chain->credit_ns -= cost;
    return chain->since;
}

void poll_chain_extend(struct poll_chain *chain, uint64_t enter, uint64_t leave)
{
    *chain = (struct poll_chain){.since = chain->is_open ? chain->since : enter,
                                 .until = leave,
                                 .credit_ns = chain->credit_ns + (leave - enter) / CREDIT_SHARE,
                                 .is_open = true};
}

void poll_chain_leave_cpu(struct poll_chain *chain, uint64_t time)
{
    if (!chain->off_cpu_since)
        chain->off_cpu_since = time;
}

void poll_chain_regain_cpu(struct poll_chain *chain, uint64_t time)
{
    if (chain->off_cpu_since)
        chain->excused_ns += time - chain->off_cpu_since + NAP_CPU_NS;
    chain->off_cpu_since = 0;
}
