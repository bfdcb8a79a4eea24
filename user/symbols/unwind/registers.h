/* A thread's registers, by their DWARF numbers. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#include "records.h"

/* The first two of saved_registers, which callers depend on. */
enum {
    SAVED_FP,
    SAVED_IP
};

enum {
    WORD_BYTES = 8
};

#define REGISTER_BIT(number) ((register_mask)1 << (number))

#ifdef __aarch64__
#include "symbols/unwind/registers_arm64.h"
#else
#include "symbols/unwind/registers_x86.h"
#endif

static inline bool registers_get(const struct registers *registers, uint64_t number, uint64_t *value)
{
    if (number >= REGISTER_COUNT || !(registers->known & REGISTER_BIT(number)))
        return false;
    *value = registers->values[number];
    return true;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= REGISTER_BIT(number);
}

/* Once a callee's saved registers are restored. The call overwrote the caller's own link register. */
static inline bool registers_return(struct registers *registers)
{
    if (!(registers->known & REGISTER_BIT(REGISTER_RETURN)))
        return false;
    registers->known &= ~REGISTER_BIT(REGISTER_RETURN);
    registers_set(registers, REGISTER_IP, code_address(registers->values[REGISTER_RETURN]));
    return true;
}
