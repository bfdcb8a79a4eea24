/* Where the probes for one function go, so that they see each call and cannot harm it. */
#pragma once

#include "record/probes/code.h"

enum placement_kind {
    PLACED_NOWHERE,
    PLACED_AT_ENTRY, /* its end cannot be seen */
    PLACED_AT_EXITS,
    PLACED_WITH_RETURN_PROBE,
};

struct placed_probe {
    uint64_t address;
    uint8_t actions;
    uint8_t condition;
};

struct placement {
    enum placement_kind kind;
    GArray *probes; /* the entry first */
    GArray *pieces; /* the starts of those that run as part of it */
};

struct placement_request {
    uint64_t function;
    const GArray *cold_parts; /* their addresses; may be NULL */
    bool allows_return_probe; /* as far as the rest of the process goes */
    bool reads_arguments;
    bool is_go;
    bool is_jumped_to;       /* by another body of the same function */
    bool has_side_entrances; /* others may jump to just after its start */
    bool has_own_stubs;      /* its binary's stubs can be trusted to lead to that binary's own functions */
};

void placement_choose(struct placement *placement, struct code *code,
                      const struct placement_request *request);
void placement_clear(struct placement *placement);
