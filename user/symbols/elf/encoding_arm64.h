/* The few classes of arm64 instructions that change the flow of control or the stack pointer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    INSTRUCTION_BYTES = 4
};

#define NOP 0xd503201fU

static inline uint32_t field(uint32_t instruction, int lowest, int width)
{
    return (instruction >> lowest) & ((1U << width) - 1);
}

static inline int32_t signed_field(uint32_t instruction, int lowest, int width)
{
    int32_t sign = 1 << (width - 1);
    return ((int32_t)field(instruction, lowest, width) ^ sign) - sign;
}

enum branch_kind {
    BRANCH_NONE,
    BRANCH_ALWAYS,        /* b */
    BRANCH_CALL,          /* bl */
    BRANCH_ON_FLAGS,      /* b.cond */
    BRANCH_ON_ZERO,       /* cbz, cbnz */
    BRANCH_ON_BIT,        /* tbz, tbnz */
    BRANCH_COMPUTED,      /* br */
    BRANCH_COMPUTED_CALL, /* blr */
    BRANCH_RETURN,
    BRANCH_TRAP, /* udf, brk */
};

struct branch {
    enum branch_kind kind;
    int32_t distance; /* in instructions */
};

static inline struct branch branch_of(uint32_t instruction)
{
    if ((instruction & 0x7c000000) == 0x14000000)
        return (struct branch){field(instruction, 31, 1) ? BRANCH_CALL : BRANCH_ALWAYS,
                               signed_field(instruction, 0, 26)};
    if ((instruction & 0xff000000) == 0x54000000)
        return (struct branch){BRANCH_ON_FLAGS, signed_field(instruction, 5, 19)};
    if ((instruction & 0x7e000000) == 0x34000000)
        return (struct branch){BRANCH_ON_ZERO, signed_field(instruction, 5, 19)};
    if ((instruction & 0x7e000000) == 0x36000000)
        return (struct branch){BRANCH_ON_BIT, signed_field(instruction, 5, 14)};
    if ((instruction & 0xfe000000) == 0xd6000000) {
        uint32_t operation = field(instruction, 21, 3);
        return (struct branch){operation == 0   ? BRANCH_COMPUTED
                               : operation == 1 ? BRANCH_COMPUTED_CALL
                                                : BRANCH_RETURN,
                               0};
    }
    bool traps = instruction >> 16 == 0 || (instruction & 0xffe00000) == 0xd4200000;
    return (struct branch){traps ? BRANCH_TRAP : BRANCH_NONE, 0};
}

/* add or sub sp, sp, #N */
static inline bool adjusts_stack_pointer(uint32_t instruction)
{
    return (instruction & 0xbf8003ff) == 0x910003ff;
}

/* That, or any other mov, add, sub or and to sp. */
static inline bool sets_stack_pointer(uint32_t instruction)
{
    return (instruction & 0xbf80001f) == 0x9100001f || (instruction & 0xbfe0001f) == 0x8b20001f ||
           (instruction & 0xff80001f) == 0x9200001f;
}

/* A load or store at a constant distance from the stack pointer. */
struct stack_access {
    bool loads;
    unsigned count; /* of general registers */
    uint32_t registers[2];
    int32_t offset;
    int32_t movement; /* of the stack pointer */
};

/* All zeros for any other instruction. */
static inline struct stack_access stack_access_of(uint32_t instruction)
{
    bool is_vector = field(instruction, 26, 1);
    bool is_pair = (instruction & 0x3a000000) == 0x28000000;
    bool moves = false;
    bool moves_after = false;
    int32_t offset = 0;
    if (field(instruction, 5, 5) != 31)
        return (struct stack_access){0};
    if (is_pair) {
        offset = signed_field(instruction, 15, 7) * (4 << (field(instruction, 30, 2) >> !is_vector));
        moves = field(instruction, 23, 1);
        moves_after = moves && !field(instruction, 24, 1);
    } else if ((instruction & 0x3b200400) == 0x38000400) { /* one register, indexed before or after */
        offset = signed_field(instruction, 12, 9);
        moves = true;
        moves_after = !field(instruction, 11, 1);
    } else if ((instruction & 0xff800000) == 0xf9000000) { /* one word, at an unsigned offset */
        offset = (int32_t)field(instruction, 10, 12) * 8;
    } else {
        return (struct stack_access){0};
    }
    return (struct stack_access){
        .loads = field(instruction, 22, 1),
        .count = is_vector ? 0 : 1 + is_pair,
        .registers = {field(instruction, 0, 5), field(instruction, 10, 5)},
        .offset = moves_after ? 0 : offset,
        .movement = moves ? offset : 0,
    };
}
