/* From the user registers in a perf sample to those that the unwinder takes. */
#pragma once

#include <stdbool.h>

#include "symbols/unwind/snapshot.h"

extern const uint64_t perf_feed_register_mask;

struct pt_regs perf_feed_registers(const uint64_t *values, bool is_32_bit, bool in_kernel);

/* `top` is the stack from its pointer up. */
struct pointer_leaf perf_feed_pointer_leaf(const struct pt_regs *registers, struct snapshot *top);
