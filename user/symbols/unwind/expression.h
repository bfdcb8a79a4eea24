/* DWARF expressions, as far as unwind tables use them: arithmetic on registers and stack words, without
 * branches. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/unwind/snapshot.h"

enum {
    OPERATIONS_MAX = 64
};

struct expression {
    const Dwarf_Op *operations;
    size_t count;
};

struct expression_context {
    const struct registers *registers;
    struct snapshot *snapshot;
    uint64_t frame_address;
};

/* Both are false for what is malformed, unsupported or unknown in this context. */
bool expression_value(const struct expression *expression, const struct expression_context *context,
                      uint64_t *value);
/* The content of the register or memory that the expression describes. */
bool expression_content(const struct expression *expression, const struct expression_context *context,
                        uint64_t *value);
