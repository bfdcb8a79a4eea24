/* Joins a thread's failed polls, where little else lies between them, to the call that ends their waiting. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeros is no chain. */
struct poll_chain {
    uint64_t since;
    uint64_t until;      /* the end of its last poll */
    uint64_t credit_ns;  /* that the gaps may still take */
    uint64_t excused_ns; /* since `until`: off the CPU, and on the way there and back */
    uint64_t off_cpu_since;
    bool is_open;
};

/* The start of the chain that a call entered at `time` continues. Otherwise it ends the chain and gives
 * `time`. */
uint64_t poll_chain_join(struct poll_chain *chain, uint64_t time);

/* For a poll, or a run of them, that completed nothing. It must have joined at `enter`. */
void poll_chain_extend(struct poll_chain *chain, uint64_t enter, uint64_t leave);

/* A thread that sleeps between its polls, or is preempted, is still waiting. */
void poll_chain_leave_cpu(struct poll_chain *chain, uint64_t time);
void poll_chain_regain_cpu(struct poll_chain *chain, uint64_t time);
