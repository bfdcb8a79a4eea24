#pragma once

enum dwarf_register {
    REGISTER_RESULT = 0,
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_IP = 16,
    REGISTER_RETURN = REGISTER_IP, /* the column of the return address */
    REGISTER_COUNT,
};

enum {
    NATIVE_MACHINE = EM_X86_64,
    HAS_LINK_REGISTER = false,
    CODE_SEGMENT_32_BIT = 0x23,
    SAVED_COUNT = 7
};

typedef uint32_t register_mask;
typedef int8_t saved_offset;

/* What a call preserves, and the return address. */
static const uint8_t saved_registers[SAVED_COUNT] = {REGISTER_FP, REGISTER_RETURN, 3, 12, 13, 14, 15};

#define PRESERVED_REGISTERS (REGISTER_BIT(REGISTER_FP) | REGISTER_BIT(3) | (0xfU << 12))

struct registers {
    uint64_t values[REGISTER_COUNT];
    register_mask known;
};

static inline struct registers registers_from_kernel(const struct pt_regs *r)
{
    return (struct registers){
        .values = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9, r->r10,
                   r->r11, r->r12, r->r13, r->r14, r->r15, r->rip},
        .known = REGISTER_BIT(REGISTER_COUNT) - 1,
    };
}

/* The syscall instruction leaves its return address in rcx, which execve clears. */
static inline bool registers_in_system_call(const struct pt_regs *r)
{
    return (long)r->orig_rax >= 0 && r->rcx == r->rip;
}

static inline bool registers_are_32_bit(const struct pt_regs *r)
{
    return r->cs == CODE_SEGMENT_32_BIT;
}

static inline uint64_t code_address(uint64_t return_address)
{
    return return_address;
}
