/* Decodes arm64, as far as the kernel's uprobes and the flow of control go. */
#include <string.h>

#include "record/probes/instruction.h"
#include "symbols/elf/encoding_arm64.h"

enum {
    GENERAL_REGISTERS = 32,
    PAGE_BITS = 12,    /* of adrp, whatever the kernel's pages */
    SWITCH_LENGTH = 4, /* instructions from the address of a switch's cases to its jump */
};

struct decoder {
    uint64_t start;
    uint64_t end;
    uint64_t pages[GENERAL_REGISTERS]; /* that adrp last gave each */
    uint32_t sum;                      /* the register that holds the sum of two others */
    bool is_exclusive;
};

static bool is_exclusive_access(uint32_t word)
{
    return (word & 0x3f800000) == 0x08000000 && (field(word, 31, 1) || !field(word, 21, 1));
}

/* nop, bti, and those that sign the link register. */
static bool is_steppable_hint(uint32_t word)
{
    return word == NOP || (word & 0xffffff3f) == 0xd503241f || (word & 0xffffff9f) == 0xd503231f;
}

static void classify_branch(const struct decoder *decoder, uint32_t word, struct instruction *instruction)
{
    static const uint8_t flows[] = {
        [BRANCH_NONE] = FLOW_NEXT,          [BRANCH_ALWAYS] = FLOW_JUMP,   [BRANCH_CALL] = FLOW_CALL,
        [BRANCH_ON_FLAGS] = FLOW_JUMP,      [BRANCH_ON_ZERO] = FLOW_JUMP,  [BRANCH_ON_BIT] = FLOW_JUMP,
        [BRANCH_COMPUTED] = FLOW_JUMP,      [BRANCH_RETURN] = FLOW_RETURN, [BRANCH_TRAP] = FLOW_STOP,
        [BRANCH_COMPUTED_CALL] = FLOW_CALL,
    };
    struct branch branch = branch_of(word);
    instruction->flow = flows[branch.kind];
    instruction->is_emulated = instruction->takes_probe = branch.kind != BRANCH_TRAP;
    if (branch.kind >= BRANCH_COMPUTED) {
        /* The kernel can neither emulate nor step through one that checks a signature. */
        instruction->takes_probe &= !field(word, 11, 1);
        instruction->uses_table = branch.kind == BRANCH_COMPUTED && field(word, 5, 5) == decoder->sum;
        instruction->calls_register = branch.kind == BRANCH_COMPUTED_CALL;
        instruction->called_word = (uint8_t)field(word, 5, 5);
        return;
    }
    instruction->target = instruction->address + (uint64_t)((int64_t)branch.distance * INSTRUCTION_BYTES);
    if (branch.kind == BRANCH_ON_FLAGS) {
        instruction->condition = CONDITION_ON_FLAGS | field(word, 0, 4);
        instruction->takes_probe = !field(word, 4, 1);
    } else if (branch.kind == BRANCH_ON_ZERO) {
        instruction->condition = CONDITION_ON_ZERO | (field(word, 31, 1) ? CONDITION_IS_WIDE : 0) |
                                 (field(word, 24, 1) ? CONDITION_IS_NEGATED : 0) | field(word, 0, 5);
    } else if (branch.kind == BRANCH_ON_BIT) {
        /* A cookie has no room for this one, which matters only where it leaves the function. */
        instruction->condition = CONDITION_UNKNOWN;
        instruction->takes_probe =
            instruction->target >= decoder->start && instruction->target < decoder->end;
    }
}

static void classify_address(struct decoder *decoder, uint32_t word, struct instruction *instruction)
{
    uint32_t result = field(word, 0, 5);
    if ((word & 0x1f000000) == 0x10000000) { /* adr, adrp */
        uint64_t distance = (uint64_t)((int64_t)signed_field(word, 5, 19) * 4) + field(word, 29, 2);
        if (field(word, 31, 1))
            decoder->pages[result] = ((instruction->address >> PAGE_BITS) + distance) << PAGE_BITS;
        else
            instruction->reference = instruction->address + distance;
        instruction->is_emulated = true;
    } else if ((word & 0xffc00000) == 0x91000000 && decoder->pages[field(word, 5, 5)]) { /* add #N */
        instruction->reference = decoder->pages[field(word, 5, 5)] + field(word, 10, 12);
        decoder->pages[result] = 0;
    } else if ((word & 0x3b000000) == 0x18000000) { /* some kernels crash as they emulate ldr of a literal */
        instruction->reference = instruction->address + (uint64_t)((int64_t)signed_field(word, 5, 19) * 4);
        instruction->takes_probe = false;
    }
}

static void classify_other(struct decoder *decoder, uint32_t word, struct instruction *instruction)
{
    bool is_system = (word & 0xfe000000) == 0xd4000000;
    bool is_hint = (word & 0xfffff01f) == 0xd503201f;
    bool copies_memory = (word & 0x3b200c00) == 0x19000400;
    bool computes = (word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000 ||
                    (word & 0x5e000000) == 0x1e000000;
    instruction->flow = word == NOP ? FLOW_PADDING : FLOW_NEXT;
    instruction->takes_probe =
        is_system ? is_steppable_hint(word) : !copies_memory && !is_exclusive_access(word);
    instruction->is_instant = is_hint || (computes && field(word, 0, 5) != REGISTER_RETURN);
    instruction->spares_arguments = is_hint;
    instruction->moves_stack = sets_stack_pointer(word) || stack_access_of(word).movement;
    instruction->replaces_stack =
        sets_stack_pointer(word) && field(word, 5, 5) != REGISTER_SP && field(word, 5, 5) != REGISTER_FP;
    classify_address(decoder, word, instruction);
    if ((word & 0xff000000) == 0x8b000000)
        decoder->sum = field(word, 0, 5);
    else if (!is_hint && field(word, 0, 5) == decoder->sum)
        decoder->sum = GENERAL_REGISTERS;
}

static struct instruction decode(struct decoder *decoder, uint32_t word, uint64_t address)
{
    struct instruction instruction = {
        .address = address, .length = INSTRUCTION_BYTES, .stack_register = NO_REGISTER};
    if (branch_of(word).kind == BRANCH_NONE) {
        classify_other(decoder, word, &instruction);
    } else {
        classify_branch(decoder, word, &instruction);
        decoder->sum = GENERAL_REGISTERS;
    }
    /* A trap between an exclusive load and its store would make the store fail for ever. */
    if (is_exclusive_access(word))
        decoder->is_exclusive = field(word, 22, 1);
    else if (instruction.flow == FLOW_RETURN)
        decoder->is_exclusive = false;
    instruction.takes_probe &= !decoder->is_exclusive;
    return instruction;
}

GArray *instructions_decode(const uint8_t *code, size_t size, uint64_t address)
{
    GArray *instructions = g_array_new(FALSE, FALSE, sizeof(struct instruction));
    struct decoder decoder = {.start = address, .end = address + size, .sum = GENERAL_REGISTERS};
    for (size_t at = 0; address % INSTRUCTION_BYTES == 0 && at + INSTRUCTION_BYTES <= size;
         at += INSTRUCTION_BYTES) {
        uint32_t word = 0;
        memcpy(&word, code + at, sizeof word);
        struct instruction instruction = decode(&decoder, word, address + at);
        /* The address that a switch adds its distances to is code, and no data in the function. */
        for (guint back = 1; instruction.uses_table && back <= MIN(SWITCH_LENGTH, instructions->len); back++)
            g_array_index(instructions, struct instruction, instructions->len - back).reference = 0;
        g_array_append_val(instructions, instruction);
    }
    return instructions;
}

bool rule_is_as_called(const struct rule *rule)
{
    return rule->kind == RULE_SIMPLE && rule->frame_register == REGISTER_SP && rule->frame_offset == 0;
}

/* Only return probes would care, and none are set here. */
bool instruction_uses_return_address(G_GNUC_UNUSED const struct instruction *instruction,
                                     G_GNUC_UNUSED const struct rule *rule)
{
    return true;
}
