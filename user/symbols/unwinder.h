/* User stacks from samples. Each function pushes the frames that it is sure of, and says how it ended. */
#pragma once

#include "symbols/locator.h"

/* `first_frame` is where the process's stack began. */
enum stack_outcome unwind_snapshot(struct locator *locator, const struct pt_regs *sampled,
                                   uint64_t first_frame, struct snapshot *snapshot, struct stack *stack);

/* Checks a chain of frame pointers against the unwind tables, which know who keeps none. `is_outside_call` is
 * as in a snapshot. */
enum stack_outcome unwind_pointer_chain(struct locator *locator, const struct pointer_leaf *leaf,
                                        bool is_outside_call, const uint64_t *chain, size_t length,
                                        struct stack *stack);

void unwind_leaf(struct locator *locator, uint64_t ip, struct stack *stack);
