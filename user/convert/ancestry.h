/*
 * How many callers two contexts share, without a walk up the tree, which would wait for memory at each step.
 * List the contexts depth first: the shallowest after one, up to the other, is a child of the last they
 * share.
 */
#pragma once

#include "convert/catalog.h"

/* All zeros is at no context. The list is cut into runs, whose least depths are known. */
struct ancestry_place {
    uint32_t position; /* in the list, from 1 */
    uint32_t depth;
    uint32_t least_up_to; /* of its run, up to and including itself */
    uint32_t least_after;
};

struct ancestry {
    struct ancestry_place *places; /* by context */
    uint32_t *depths;              /* by position */
    uint32_t *least;               /* by k and run: of 2^k runs from that one on */
    size_t run_count;
};

/* Contexts that are added later are not known to it. */
void ancestry_init(struct ancestry *ancestry, const struct catalog *catalog);
void ancestry_clear(struct ancestry *ancestry);

/* Moves to `context`, which may be NO_REFERENCE. Returns OTF2's unwind distance: the new frames, plus one. */
uint32_t ancestry_move(const struct ancestry *ancestry, struct ancestry_place *place, uint32_t context);
