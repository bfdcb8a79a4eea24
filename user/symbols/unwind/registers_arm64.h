#pragma once

enum dwarf_register {
    REGISTER_RESULT = 0,
    REGISTER_FP = 29,
    REGISTER_RETURN = 30, /* the link register */
    REGISTER_SP = 31,
    REGISTER_IP = 32,
    REGISTER_COUNT,
};

enum {
    NATIVE_MACHINE = EM_AARCH64,
    HAS_LINK_REGISTER = true,
    SAVED_COUNT = 2
};

typedef uint64_t register_mask;
typedef int32_t saved_offset; /* gcc saves them at the far end of a frame, however large */

/* Compilers find a caller's frame by no other register. */
static const uint8_t saved_registers[SAVED_COUNT] = {REGISTER_FP, REGISTER_RETURN};

#define PRESERVED_REGISTERS (REGISTER_BIT(REGISTER_FP) | REGISTER_BIT(REGISTER_RETURN))

struct registers {
    uint64_t values[REGISTER_COUNT];
    register_mask known;
};

static inline struct registers registers_from_kernel(const struct pt_regs *r)
{
    struct registers registers = {.known = REGISTER_BIT(REGISTER_COUNT) - 1};
    __builtin_memcpy(registers.values, r, sizeof registers.values);
    return registers;
}

static inline bool registers_in_system_call(const struct pt_regs *r)
{
    return r->syscallno >= 0;
}

static inline bool registers_are_32_bit(const struct pt_regs *r)
{
    return r->pstate & PSR_MODE32_BIT;
}

/* Removes the signature, whose width depends on the kernel. This is xpaclri, which older CPUs ignore. */
static inline uint64_t code_address(uint64_t return_address)
{
    register uint64_t link __asm__("x30") = return_address;
    __asm__("hint #7" : "+r"(link));
    return link;
}
