/* A thread's registers, by their DWARF numbers. All that the unwinder knows of x86-64 is here. */
#pragma once

#include <asm/ptrace.h>
#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#include "records.h"

enum dwarf_register {
    REGISTER_RESULT = 0,
    REGISTER_CONTEXT_LINK = 3, /* where makecontext says what runs next */
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_IP = 16,
    REGISTER_COUNT,
};

enum {
    WORD_BYTES = 8,
    NATIVE_MACHINE = EM_X86_64,
    CODE_SEGMENT_32_BIT = 0x23
};

/* What a call preserves, and the return address. */
enum {
    SAVED_FP,
    SAVED_IP,
    SAVED_COUNT = 7
};
static const uint8_t saved_registers[SAVED_COUNT] = {REGISTER_FP, REGISTER_IP, 3, 12, 13, 14, 15};

#define REGISTER_BIT(number) (1U << (number))
#define PRESERVED_REGISTERS (REGISTER_BIT(REGISTER_FP) | REGISTER_BIT(3) | (0xfU << 12))

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint32_t known;
};

_Static_assert(sizeof(struct pt_regs) == REGISTER_WORDS * sizeof(uint64_t), "samples carry a pt_regs");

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
