#include <asm/perf_regs.h>
#include <glib.h>

#include "record/perf_feed/registers.h"

/* All but the four segment registers that lie between these. */
const uint64_t perf_feed_register_mask = ((1U << PERF_REG_X86_DS) - 1) | 0xffU << PERF_REG_X86_R8;

struct pt_regs perf_feed_registers(const uint64_t *values, G_GNUC_UNUSED bool is_32_bit, bool in_kernel)
{
    const uint64_t *numbered = values + PERF_REG_X86_DS;
    return (struct pt_regs){
        .rax = values[PERF_REG_X86_AX],
        .rbx = values[PERF_REG_X86_BX],
        .rcx = values[PERF_REG_X86_CX],
        .rdx = values[PERF_REG_X86_DX],
        .rsi = values[PERF_REG_X86_SI],
        .rdi = values[PERF_REG_X86_DI],
        .rbp = values[PERF_REG_X86_BP],
        .rsp = values[PERF_REG_X86_SP],
        .rip = values[PERF_REG_X86_IP],
        .cs = values[PERF_REG_X86_CS],
        .r8 = numbered[0],
        .r9 = numbered[1],
        .r10 = numbered[2],
        .r11 = numbered[3],
        .r12 = numbered[4],
        .r13 = numbered[5],
        .r14 = numbered[6],
        .r15 = numbered[7],
        .orig_rax = in_kernel ? 0 : UINT64_MAX,
    };
}

struct pointer_leaf perf_feed_pointer_leaf(const struct pt_regs *registers, struct snapshot *top)
{
    uint64_t words[2] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        snapshot_read(top, top->start + i * WORD_BYTES, &words[i]);
    return (struct pointer_leaf){registers->rip, registers->cs, {words[0], words[1]}};
}
