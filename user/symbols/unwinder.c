#include "symbols/unwinder.h"

#include "symbols/unwind/conventions.h"
#include "symbols/unwind/stubs.h"

struct stack_walk {
    struct registers registers;
    struct snapshot *snapshot;
    bool interrupted;    /* the ip is the next instruction to run, and not a return address */
    bool on_other_stack; /* the function has switched stacks, so only the frame pointer leads back */
    uint32_t runtime;    /* the binary that was seen to call generated code without unwind data */
};

static uint64_t saved_address(const struct rule *rule, int saved, uint64_t frame_address)
{
    return frame_address + (uint64_t)((int64_t)rule->saved_at[saved] * WORD_BYTES);
}

/* Only a function whose return address is in a register can do without a frame. */
static bool is_outwards(uint64_t frame_address, uint64_t stack_pointer)
{
    return frame_address > stack_pointer || (HAS_LINK_REGISTER && frame_address == stack_pointer);
}

static bool step_simple(struct stack_walk *walk, const struct rule *rule)
{
    struct registers *registers = &walk->registers;
    uint64_t frame_address = 0;
    if (!registers_get(registers, rule->frame_register, &frame_address))
        return false;
    frame_address += (uint64_t)(int64_t)rule->frame_offset;
    if (!is_outwards(frame_address, registers->values[REGISTER_SP]))
        return false;
    registers->known &= PRESERVED_REGISTERS;
    for (int i = 0; i < SAVED_COUNT; i++) {
        if (!rule->saved_at[i])
            continue;
        unsigned number = saved_registers[i];
        if (snapshot_read(walk->snapshot, saved_address(rule, i, frame_address), &registers->values[number]))
            registers->known |= REGISTER_BIT(number);
        else
            registers->known &= ~REGISTER_BIT(number);
    }
    registers_set(registers, REGISTER_SP, frame_address);
    return registers_return(registers);
}

static bool step_general(struct stack_walk *walk, const struct general_rule *rule)
{
    const struct registers callee = walk->registers;
    struct expression_context context = {&callee, walk->snapshot, 0};
    if (!expression_value(&rule->frame_address, &context, &context.frame_address))
        return false;
    struct registers *caller = &walk->registers;
    caller->known &= PRESERVED_REGISTERS;
    registers_set(caller, REGISTER_SP, context.frame_address);
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (rule->registers[number].count == 0)
            continue;
        if (expression_content(&rule->registers[number], &context, &caller->values[number]))
            caller->known |= REGISTER_BIT(number);
        else
            caller->known &= ~REGISTER_BIT(number);
    }
    if (rule->registers[REGISTER_IP].count == 0 && !registers_return(caller))
        return false;
    register_mask needed = REGISTER_BIT(REGISTER_IP) | REGISTER_BIT(REGISTER_SP);
    bool moved = caller->values[REGISTER_SP] != callee.values[REGISTER_SP] ||
                 caller->values[REGISTER_IP] != callee.values[REGISTER_IP];
    return (caller->known & needed) == needed && moved;
}

static bool step_frame_pointer(struct stack_walk *walk, const struct rule *rule)
{
    struct registers *registers = &walk->registers;
    uint64_t pointer = 0;
    if (!registers_get(registers, REGISTER_FP, &pointer))
        return false;
    /* A function may have no frame, or not yet: the pointer is then still its caller's. */
    if ((walk->interrupted || !keeps_frame_pointer(rule)) && !walk->on_other_stack &&
        frame_is_missing(registers, rule)) {
        struct rule frameless = frameless_rule(RULE_SIMPLE, 0);
        frameless.frame_offset = rule->frame_offset;
        return step_simple(walk, &frameless);
    }

    uint64_t callers_pointer = 0;
    uint64_t return_address = 0;
    if (pointer % WORD_BYTES || !snapshot_read(walk->snapshot, pointer, &callers_pointer) ||
        !snapshot_read(walk->snapshot, pointer + WORD_BYTES, &return_address) || callers_pointer == pointer)
        return false;
    registers->known = 0;
    registers_set(registers, REGISTER_FP, callers_pointer);
    registers_set(registers, REGISTER_IP, code_address(return_address));
    registers_set(registers, REGISTER_SP, pointer + 2 * (uint64_t)WORD_BYTES);
    return true;
}

static bool is_bottom(const struct stack_walk *walk, const struct location *location, uint64_t first_frame)
{
    uint64_t value = 0;
    switch (location->rule.kind) {
    case RULE_OUTERMOST:
        return true;
    case RULE_AFTER_CLONE:
        return registers_get(&walk->registers, REGISTER_RESULT, &value) && value == 0;
    case RULE_FRAME_POINTER:
        return !location->is_jit && !walk->interrupted &&
               (go_role_of(&location->rule) == GO_LEAVES_GOROUTINE ||
                (registers_get(&walk->registers, REGISTER_FP, &value) && value == 0));
    case RULE_NONE: /* the dynamic linker's entry point */
        return walk->registers.values[REGISTER_SP] == first_frame;
    case RULE_SIMPLE: /* its first instruction, before the table calls the link register undefined */
        return HAS_LINK_REGISTER && walk->registers.values[REGISTER_SP] == first_frame;
    default:
        return false;
    }
}

static bool step(struct stack_walk *walk, const struct rule *rule)
{
    walk->snapshot->lacked = 0;
    if (rule->kind == RULE_GENERAL)
        return step_general(walk, rule->general);
    return rule->kind == RULE_FRAME_POINTER ? step_frame_pointer(walk, rule) : step_simple(walk, rule);
}

static bool is_signal_frame(const struct rule *rule)
{
    return rule->kind == RULE_GENERAL && rule->general->is_signal_frame;
}

void unwind_leaf(struct locator *locator, uint64_t ip, struct stack *stack)
{
    struct location location;
    locator_find(locator, ip, &location);
    stack_push(stack, location.frame.binary, location.frame.address);
}

/* A system call that does not return may be its function's last instruction. */
static struct location locate_leaf(struct locator *locator, const struct pt_regs *sampled)
{
    struct location next;
    struct location call;
    locator_find(locator, IP_OF(sampled), &next);
    bool ends_function = next.rule.kind == RULE_NONE && registers_in_system_call(sampled) &&
                         locator_find(locator, IP_OF(sampled) - 1, &call) && call.rule.kind != RULE_NONE;
    return ends_function ? call : next;
}

/* makecontext has a coroutine "return" to the first instruction of a function. */
static bool is_coroutine_bottom(struct locator *locator, const struct stack_walk *walk,
                                struct location *start)
{
    return locator_find(locator, walk->registers.values[REGISTER_IP], start) &&
           starts_coroutine(&walk->registers, &start->rule);
}

/* For a return address in a binary whose tables leave it out. */
static void explain_caller(struct locator *locator, struct stack_walk *walk, bool called_generated_code,
                           struct location *caller)
{
    struct location start;
    if (called_generated_code || caller->frame.binary == walk->runtime) {
        /* A runtime's precompiled routines, such as V8's, have the frames of the code that it generates. */
        caller->rule.kind = RULE_FRAME_POINTER;
        caller->is_jit = true;
        walk->runtime = caller->frame.binary;
    } else if (is_coroutine_bottom(locator, walk, &start)) {
        *caller = (struct location){start.frame, .rule.kind = RULE_OUTERMOST};
    }
}

/* Until Go's runtime has switched, the frame sizes of the function and its caller lead to the frame pointer.
 */
static bool has_switched_stack(struct locator *locator, const struct stack_walk *walk,
                               const struct rule *rule)
{
    if (HAS_LINK_REGISTER || !switches_stack(rule) || !frame_is_missing(&walk->registers, rule))
        return false;
    struct registers callers = walk->registers;
    callers.values[REGISTER_SP] += (uint64_t)rule->frame_offset;
    uint64_t ip = 0;
    struct location caller;
    return !snapshot_read(walk->snapshot, callers.values[REGISTER_SP] - WORD_BYTES, &ip) ||
           !locator_find(locator, ip - 1, &caller) || caller.rule.kind != RULE_FRAME_POINTER ||
           caller.is_jit || frame_is_missing(&callers, &caller.rule);
}

/* The first frame of a call's stack, just as a sample inside the call finds it. */
static struct location locate_caller(struct locator *locator, struct stack_walk *walk)
{
    struct location caller;
    locator_find(locator, walk->registers.values[REGISTER_IP]++, &caller);
    if (caller.rule.kind == RULE_NONE && caller.obstacle == STACK_NO_RULE)
        explain_caller(locator, walk, false, &caller);
    return caller;
}

/* Nearly every stack needs only three registers. False, with some frames pushed, for one that does not. */
static bool walk_plain_frames(struct locator *locator, const struct registers *sampled,
                              struct location location, struct snapshot *snapshot, struct stack *stack)
{
    uint64_t stack_pointer = sampled->values[REGISTER_SP];
    uint64_t frame_pointer = sampled->values[REGISTER_FP];
    const struct rule *rule = &location.rule;
    for (unsigned depth = 1;; depth++) {
        stack_push(stack, location.frame.binary, location.frame.address);
        if (rule->kind != RULE_SIMPLE || depth == USER_DEPTH_MAX)
            return rule->kind == RULE_OUTERMOST;
        if (rule->frame_register != REGISTER_SP && rule->frame_register != REGISTER_FP)
            return false;
        uint64_t frame_address = (rule->frame_register == REGISTER_SP ? stack_pointer : frame_pointer) +
                                 (uint64_t)(int64_t)rule->frame_offset;
        uint64_t ip = sampled->values[REGISTER_RETURN];
        if (!is_outwards(frame_address, stack_pointer) ||
            !(rule->saved_at[SAVED_IP]
                  ? snapshot_read(snapshot, saved_address(rule, SAVED_IP, frame_address), &ip)
                  : HAS_LINK_REGISTER && depth == 1) ||
            (rule->saved_at[SAVED_FP] &&
             !snapshot_read(snapshot, saved_address(rule, SAVED_FP, frame_address), &frame_pointer)))
            return false;
        stack_pointer = frame_address;
        locator_find(locator, code_address(ip) - 1, &location);
    }
}

enum stack_outcome unwind_snapshot(struct locator *locator, const struct pt_regs *sampled,
                                   uint64_t first_frame, struct snapshot *snapshot, struct stack *stack)
{
    if (registers_are_32_bit(sampled)) {
        unwind_leaf(locator, IP_OF(sampled), stack);
        return STACK_32_BIT;
    }
    snapshot_prefetch(snapshot);
    struct stack_walk walk = {registers_from_kernel(sampled), snapshot, !snapshot->is_outside_call, false,
                              BINARY_ID_UNKNOWN};
    struct location location =
        walk.interrupted ? locate_leaf(locator, sampled) : locate_caller(locator, &walk);
    if (walk.interrupted && starts_thread(sampled))
        location.rule.kind = RULE_OUTERMOST;
    uint32_t kernel_depth = stack->depth;
    if (walk_plain_frames(locator, &walk.registers, location, snapshot, stack))
        return STACK_COMPLETE;
    stack->depth = kernel_depth;

    for (unsigned depth = 1;; depth++) {
        bool signal_frame = is_signal_frame(&location.rule);
        /* A handler "returns" to the first instruction of the trampoline. */
        stack_push(stack, location.frame.binary,
                   location.frame.address + (signal_frame && !walk.interrupted));
        if (is_bottom(&walk, &location, first_frame))
            return STACK_COMPLETE;
        if (location.rule.kind == RULE_NONE)
            return location.obstacle;
        if (depth == USER_DEPTH_MAX)
            return STACK_TOO_DEEP;
        bool by_pointer = location.rule.kind == RULE_FRAME_POINTER;
        walk.on_other_stack = has_switched_stack(locator, &walk, &location.rule);
        /* Before Go 1.21, such a function has no frame, and its return address is on the stack that it left.
         */
        bool skips_caller = walk.on_other_stack && !keeps_frame_pointer(&location.rule);
        if (skips_caller && walk.interrupted)
            return STACK_NO_FRAME_POINTER;
        if (!step(&walk, &location.rule))
            return snapshot->lacked >= PAGE_BYTES ? STACK_BEYOND_SNAPSHOT
                   : by_pointer                   ? STACK_NO_FRAME_POINTER
                                                  : STACK_BAD_RULE;
        bool in_generated_code = location.is_jit;
        walk.interrupted = signal_frame || (!HAS_LINK_REGISTER && go_role_of(&location.rule) == GO_PREEMPTS);
        if (skips_caller && depth + 1 < USER_DEPTH_MAX) {
            stack_push(stack, BINARY_ID_UNKNOWN, 0);
            depth++;
        }
        if (!locator_find(locator, walk.registers.values[REGISTER_IP] - !walk.interrupted, &location))
            return by_pointer ? STACK_NO_FRAME_POINTER : STACK_NO_MAPPING;
        if (location.rule.kind == RULE_NONE && location.obstacle == STACK_NO_RULE && !signal_frame)
            explain_caller(locator, &walk, in_generated_code, &location);
        if (by_pointer)
            correct_stack_pointer(&walk.registers, &location.rule);
    }
}

/*
 * A chain has no register to tell a coroutine by, and would lead on to whoever called getcontext. But only
 * makecontext returns to a function's first instruction, from just after code without unwind data.
 */
static bool locate_in_chain(struct locator *locator, uint64_t return_address, struct location *caller)
{
    struct location start;
    if (!locator_find(locator, return_address - 1, caller))
        return false;
    if (caller->rule.kind == RULE_NONE && locator_find(locator, return_address, &start) &&
        start.rule.kind == RULE_SIMPLE && start.rule.frame_register == REGISTER_SP &&
        start.rule.frame_offset == (HAS_LINK_REGISTER ? 0 : WORD_BYTES))
        *caller = (struct location){start.frame, .rule.kind = RULE_OUTERMOST};
    /* A handler "returns" to the first instruction of the trampoline. */
    caller->frame.address += is_signal_frame(&caller->rule);
    return true;
}

enum stack_outcome unwind_pointer_chain(struct locator *locator, const struct pointer_leaf *leaf,
                                        bool is_outside_call, const uint64_t *chain, size_t length,
                                        struct stack *stack)
{
    struct location location;
    bool mapped = is_outside_call ? locate_in_chain(locator, leaf->ip + 1, &location)
                                  : locator_find(locator, leaf->ip, &location);
    stack_push(stack, location.frame.binary, location.frame.address);
    if (leaf_is_32_bit(leaf))
        return STACK_32_BIT;
    if (!mapped)
        return STACK_NO_MAPPING;
    uint64_t caller = caller_of_frameless(&location.rule, leaf);
    if (caller) {
        if (!locate_in_chain(locator, caller, &location))
            return STACK_NO_MAPPING;
        stack_push(stack, location.frame.binary, location.frame.address);
    }

    for (size_t i = 0; location.rule.kind != RULE_OUTERMOST; i++) {
        if (i > 0 && go_role_of(&location.rule) == GO_LEAVES_GOROUTINE)
            break;
        i += is_signal_frame(&location.rule) ? SIGNAL_FRAME_RECORDS : 0;
        if (i >= length)
            return length == POINTER_DEPTH_MAX ? STACK_TOO_DEEP : STACK_NO_FRAME_POINTER;
        bool kept = keeps_frame_pointer(&location.rule);
        if (chain[i] == 0)
            return location.rule.kind == RULE_FRAME_POINTER && !location.is_jit ? STACK_COMPLETE
                                                                                : STACK_NO_FRAME_POINTER;
        /* Once a function has saved the register it may hold anything. If not, it is an outer function's. */
        if (!kept && location.rule.kind == RULE_SIMPLE && location.rule.saved_at[SAVED_FP])
            return STACK_NO_FRAME_POINTER;
        if (!locate_in_chain(locator, chain[i], &location))
            return STACK_NO_FRAME_POINTER;
        if (!kept)
            stack_push(stack, BINARY_ID_UNKNOWN, 0);
        stack_push(stack, location.frame.binary, location.frame.address);
    }
    return STACK_COMPLETE;
}
