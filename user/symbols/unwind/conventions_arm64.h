/* A frame record holds the caller's frame pointer and the return address. It may lie anywhere in its frame.
 */
#pragma once

#include <sys/syscall.h>

enum {
    SIGNAL_FRAME_RECORDS = 1, /* with the interrupted code's link register, which may be stale */
    GO_FRAME_DISTANCE = -WORD_BYTES,
};

static inline bool has_frame_record(const struct rule *rule)
{
    return rule->kind == RULE_SIMPLE && rule->saved_at[SAVED_FP] &&
           rule->saved_at[SAVED_IP] == (int64_t)rule->saved_at[SAVED_FP] + 1;
}

/* From the stack pointer, for a rule that is based on it. */
static inline uint64_t record_distance(const struct rule *rule)
{
    return (uint64_t)(rule->frame_offset + (int64_t)rule->saved_at[SAVED_FP] * WORD_BYTES);
}

/* A leaf that needs no frame finds its caller's record in the place of its own. */
static inline bool go_frame_is_missing(const struct rule *rule, uint64_t frame_distance)
{
    return rule->frame_register == REGISTER_SP &&
           (rule->frame_offset == 0 || frame_distance != (uint64_t)GO_FRAME_DISTANCE);
}

static inline bool frame_is_missing(const struct registers *registers, const struct rule *rule)
{
    return go_frame_is_missing(rule, registers->values[REGISTER_FP] - registers->values[REGISTER_SP]);
}

/* The callee's record gave only the least that it can be. The caller's own is at a known distance. */
static inline void correct_stack_pointer(struct registers *registers, const struct rule *rule)
{
    if (!has_frame_record(rule) || rule->frame_register != REGISTER_SP)
        return;
    uint64_t by_record = registers->values[REGISTER_FP] - record_distance(rule);
    if (by_record > registers->values[REGISTER_SP])
        registers->values[REGISTER_SP] = by_record;
}

/* It still has the number and the second argument of clone, and the result 0. */
static inline bool starts_thread(const struct pt_regs *sampled)
{
    return sampled->regs[8] == SYS_clone && sampled->regs[0] == 0 && sampled->regs[1] == sampled->sp;
}

static inline bool starts_coroutine(const struct registers *registers, const struct rule *rule)
{
    uint64_t pointer = 0;
    return registers_get(registers, REGISTER_FP, &pointer) && pointer == 0 && rule->kind != RULE_NONE;
}

static inline bool leaf_is_32_bit(const struct pointer_leaf *leaf)
{
    return leaf->pstate & PSR_MODE32_BIT;
}

/* gcc's rules use the stack pointer even so. */
static inline bool keeps_frame_pointer(const struct rule *rule)
{
    return rule->kind == RULE_FRAME_POINTER || rule->kind == RULE_NONE || has_frame_record(rule);
}

static inline uint64_t caller_of_frameless(const struct rule *rule, const struct pointer_leaf *leaf)
{
    if (rule->kind == RULE_FRAME_POINTER)
        return go_frame_is_missing(rule, leaf->frame_distance) ? leaf->link : 0;
    if (rule->kind != RULE_SIMPLE)
        return 0;
    bool is_in_prologue = has_frame_record(rule) && rule->frame_register == REGISTER_SP &&
                          leaf->frame_distance != record_distance(rule);
    return !rule->saved_at[SAVED_IP] || is_in_prologue ? leaf->link : 0;
}
