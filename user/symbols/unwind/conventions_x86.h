#pragma once

#include <glib.h>

enum {
    SIGNAL_FRAME_RECORDS = 0,  /* that the kernel adds to the chain of frame pointers */
    REGISTER_CONTEXT_LINK = 3, /* where makecontext says what runs next */
};

static inline bool frame_is_missing(const struct registers *registers, const struct rule *rule)
{
    uint64_t frame_address = registers->values[REGISTER_SP] + (uint64_t)(int64_t)rule->frame_offset;
    return rule->frame_offset && registers->values[REGISTER_FP] + 2 * (uint64_t)WORD_BYTES != frame_address;
}

static inline void correct_stack_pointer(G_GNUC_UNUSED struct registers *registers,
                                         G_GNUC_UNUSED const struct rule *rule)
{
}

static inline bool starts_thread(G_GNUC_UNUSED const struct pt_regs *sampled)
{
    return false;
}

/* The link is at the top of its stack. */
static inline bool starts_coroutine(const struct registers *registers, const struct rule *rule)
{
    uint64_t link = 0;
    return registers_get(registers, REGISTER_CONTEXT_LINK, &link) && link == registers->values[REGISTER_SP] &&
           rule->kind != RULE_NONE;
}

static inline bool leaf_is_32_bit(const struct pointer_leaf *leaf)
{
    return leaf->code_segment == CODE_SEGMENT_32_BIT;
}

static inline bool keeps_frame_pointer(const struct rule *rule)
{
    return (rule->kind == RULE_FRAME_POINTER && rule->frame_offset != WORD_BYTES) ||
           rule->kind == RULE_NONE || (rule->kind == RULE_SIMPLE && rule->frame_register == REGISTER_FP);
}

static inline uint64_t caller_of_frameless(const struct rule *rule, const struct pointer_leaf *leaf)
{
    bool by_stack_pointer = rule->kind == RULE_SIMPLE && rule->frame_register == REGISTER_SP;
    if (rule->frame_offset == WORD_BYTES &&
        (by_stack_pointer || (rule->kind == RULE_FRAME_POINTER && !switches_stack(rule))))
        return leaf->stack_top[0];
    return by_stack_pointer && rule->frame_offset == 2 * WORD_BYTES && !rule->saved_at[SAVED_FP]
               ? leaf->stack_top[1]
               : 0;
}
