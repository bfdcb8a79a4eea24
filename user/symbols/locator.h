/* From a process's address to its binary and unwind rule, through a cache. One per thread. */
#pragma once

#include "format/stack.h"
#include "symbols/processes.h"

struct locator;

struct locator *locator_new(struct binaries *binaries);
void locator_free(struct locator *locator);

/* Before a run of records. Without `may_wait`, a stack simply ends in code whose rules are still being read.
 */
void locator_begin_ring(struct locator *locator, bool may_wait);
/* True once a stack has needed such rules. Its record is then left unread, and tried again later. */
bool locator_must_wait(const struct locator *locator);

/* Chooses whose addresses follow, and when. `process` may be NULL. */
void locator_select(struct locator *locator, const struct process *process, uint64_t time);

struct location {
    struct frame frame;
    struct rule rule;
    enum stack_outcome obstacle; /* why there is no rule */
    bool is_jit;
};

/* False, with an unknown frame, when nothing executable is mapped there. */
bool locator_find(struct locator *locator, uint64_t address, struct location *location);
