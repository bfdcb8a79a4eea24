#include "symbols/unwind/go_rules.h"

#include <dwarf.h>
#include <glib.h>

#ifdef __x86_64__
#include <stddef.h>
#include <ucontext.h>

/* The stack pointer is at the kernel's ucontext. */
#define SAVED(name)                                                                                          \
    {                                                                                                        \
        .atom = DW_OP_bregx, .number = REGISTER_SP, .number2 = offsetof(ucontext_t, uc_mcontext.gregs[name]) \
    }

static const Dwarf_Op saved_stack_pointer[] = {SAVED(REG_RSP), {.atom = DW_OP_deref}};
static const Dwarf_Op saved_frame_pointer[] = {SAVED(REG_RBP)};
static const Dwarf_Op saved_ip[] = {SAVED(REG_RIP)};

static const struct general_rule signal_frame = {
    .is_signal_frame = true,
    .frame_address = {saved_stack_pointer, G_N_ELEMENTS(saved_stack_pointer)},
    .registers = {[REGISTER_FP] = {saved_frame_pointer, 1}, [REGISTER_IP] = {saved_ip, 1}},
};
#endif

bool go_rules_find(struct go_table *table, uint64_t address, struct rule *rule)
{
    struct go_frame frame;
    if (!go_table_frame(table, address, &frame))
        return false;
    *rule = (struct rule){.kind = RULE_FRAME_POINTER,
                          .frame_register = REGISTER_SP,
                          .extent = (uint16_t)MIN(frame.end - address - 1, UINT16_MAX),
                          .frame_offset = (int32_t)frame.bytes + (HAS_LINK_REGISTER ? 0 : WORD_BYTES),
                          .go_role = (uint8_t)frame.role};
#ifdef __x86_64__ /* on arm64, a handler returns to the vDSO */
    if (frame.role == GO_ENDS_SIGNAL)
        *rule = (struct rule){.kind = RULE_GENERAL, .extent = rule->extent, .general = &signal_frame};
#endif
    return true;
}
