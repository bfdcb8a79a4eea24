/* A call stack as addresses in binaries. Its numbers are stored in journals: append only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "records.h"

enum {
    USER_DEPTH_MAX = 4096,
    STACK_DEPTH_MAX = USER_DEPTH_MAX + KERNEL_DEPTH_MAX + 3,
};

enum reserved_binary {
    BINARY_ID_UNKNOWN,   /* a frame in no known binary */
    BINARY_ID_TRUNCATED, /* stands for the missing outer frames; a call's has the outcome as its address */
    BINARY_ID_KERNEL,
    BINARY_ID_FIRST,
};

enum stack_outcome {
    STACK_COMPLETE,
    STACK_KERNEL_ONLY,
    STACK_LEAF_ONLY, /* as asked for */
    STACK_BEYOND_SNAPSHOT,
    STACK_NO_RULE,
    STACK_NO_FILE,
    STACK_NO_MAPPING,
    STACK_BAD_RULE,
    STACK_TOO_DEEP,
    STACK_32_BIT,
    STACK_NO_FRAME_POINTER,
    STACK_IN_TRUNCATED_CALL, /* found in conversion: the sample was complete, but lost its callers to a call
                              */
    STACK_OUTCOMES,
};

static inline bool stack_is_truncated(enum stack_outcome outcome)
{
    return outcome >= STACK_BEYOND_SNAPSHOT;
}

struct frame {
    uint64_t address; /* inside the instruction: a return address less one */
    uint32_t binary;
};

/* Innermost frame first. */
struct stack {
    uint32_t depth;
    struct frame frames[STACK_DEPTH_MAX];
};

static inline void stack_push(struct stack *stack, uint32_t binary, uint64_t address)
{
    if (stack->depth < STACK_DEPTH_MAX)
        stack->frames[stack->depth++] = (struct frame){address, binary};
}
