/* What the unwinder must know of an architecture's frames beyond what the unwind tables say. */
#pragma once

#include "symbols/unwind/rules.h"

static inline enum go_role go_role_of(const struct rule *rule)
{
    return rule->kind == RULE_FRAME_POINTER ? rule->go_role : GO_ORDINARY;
}

static inline bool switches_stack(const struct rule *rule)
{
    return go_role_of(rule) == GO_SWITCHES_STACK || go_role_of(rule) == GO_LEAVES_GOROUTINE;
}

/* For interrupted code with a RULE_FRAME_POINTER: whether the pointer is still its caller's. */
static inline bool frame_is_missing(const struct registers *registers, const struct rule *rule);
/* After a step by frame pointer, with the caller's rule. */
static inline void correct_stack_pointer(struct registers *registers, const struct rule *rule);

/* Whether a new thread has yet to leave its creator's code, where the rule does not already say so. */
static inline bool starts_thread(const struct pt_regs *sampled);
/* Whether these are the registers that makecontext gave a coroutine, with the rule at the return address. */
static inline bool starts_coroutine(const struct registers *registers, const struct rule *rule);

static inline bool leaf_is_32_bit(const struct pointer_leaf *leaf);
static inline bool keeps_frame_pointer(const struct rule *rule);
/* The caller of a leaf whose frame pointer is not its own. 0 when it is not among the words that we have. */
static inline uint64_t caller_of_frameless(const struct rule *rule, const struct pointer_leaf *leaf);

#ifdef __aarch64__
#include "symbols/unwind/conventions_arm64.h"
#else
#include "symbols/unwind/conventions_x86.h"
#endif
