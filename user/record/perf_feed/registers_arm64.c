#include <asm/perf_regs.h>
#include <glib.h>

#include "record/perf_feed/registers.h"

const uint64_t perf_feed_register_mask = (UINT64_C(1) << PERF_REG_ARM64_MAX) - 1;

struct pt_regs perf_feed_registers(const uint64_t *values, bool is_32_bit, bool in_kernel)
{
    struct pt_regs registers = {.sp = values[PERF_REG_ARM64_SP],
                                .pc = values[PERF_REG_ARM64_PC],
                                .pstate = is_32_bit ? PSR_MODE32_BIT : 0,
                                .syscallno = in_kernel ? 0 : -1};
    memcpy(registers.regs, values, sizeof registers.regs);
    return registers;
}

struct pointer_leaf perf_feed_pointer_leaf(const struct pt_regs *registers,
                                           G_GNUC_UNUSED struct snapshot *top)
{
    return (struct pointer_leaf){registers->pc, registers->pstate, code_address(LINK_OF(registers)),
                                 FP_OF(registers) - registers->sp};
}
