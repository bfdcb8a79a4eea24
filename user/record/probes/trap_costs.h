/* What a probe costs the thread that hits it. That differs several times over between machines. */
#pragma once

#include "record/probes/links.h"

enum trap_kind {
    TRAP_EMULATED, /* on an instruction that the kernel carries out itself */
    TRAP_STEPPED,
    TRAP_AT_RETURN,
    TRAP_KINDS,
};

/* How many of each kind one call meets. */
struct traps {
    uint8_t counts[TRAP_KINDS];
};

/* In nanoseconds, by probing functions of our own for a few milliseconds. 0 for what cannot be probed. */
void trap_costs_measure(uint64_t costs[TRAP_KINDS], const struct bpf_program *program, struct closer *closer);

/* The architecture's. The first and the last begin with an emulated instruction. */
void trap_subject_emulated(void);
void trap_subject_stepped(void);
void trap_subject_returning(void);
