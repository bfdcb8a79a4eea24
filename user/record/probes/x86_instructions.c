/* Decodes x86-64 with Capstone. */
#include <capstone.h>
#include <string.h>

#include "record/probes/instruction.h"

enum {
    LONGEST_INSTRUCTION = 15,
    CONDITIONAL = 0x10, /* plus the low half of the jump's opcode */
    UNKNOWN_CONDITION = 0xff,
};

struct decoder {
    csh capstone;
    cs_insn *decoded;
    x86_reg sum; /* the register that was last set to a sum, as the address of a switch's case is */
};

static size_t count_prefixes(const uint8_t *code, size_t size)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};
    size_t count = 0;
    while (count < size && memchr(prefixes, code[count], sizeof prefixes))
        count++;
    return count;
}

/* Uprobes refuse lock and the old segments, which include notrack. */
static bool has_refused_prefix(const uint8_t *code, size_t prefixes)
{
    for (size_t i = 0; i < prefixes; i++)
        if (code[i] == 0xf0 || code[i] < 0x40)
            return true;
    return false;
}

static size_t operand_bytes(const uint8_t *modrm)
{
    unsigned mode = modrm[0] >> 6;
    if (mode == 3)
        return 1;
    bool has_index = (modrm[0] & 7) == 4;
    bool lacks_base = mode == 0 && (modrm[has_index] & 7) == 5;
    return 1 + has_index + (mode == 1 ? 1 : mode == 2 || lacks_base ? 4 : 0);
}

/*
 * Capstone 4 lacks much of AVX-512. No vector instruction branches, so its length is enough. None may take a
 * probe: kernels mistake some of their opcodes for jumps, and emulate those.
 */
static bool decode_vector(const uint8_t *code, size_t size, struct instruction *instruction)
{
    uint8_t padded[2 * LONGEST_INSTRUCTION] = {0};
    size = MIN(size, LONGEST_INSTRUCTION);
    memcpy(padded, code, size);
    size_t at = count_prefixes(padded, size);
    uint8_t lead = padded[at];
    if (lead != 0xc5 && lead != 0xc4 && lead != 0x62)
        return false;
    unsigned map = lead == 0xc5 ? 1 : padded[at + 1] & (lead == 0xc4 ? 0x1f : 0x07);
    at += lead == 0xc5 ? 2 : lead == 0xc4 ? 3 : 4;
    uint8_t opcode = padded[at++];
    bool has_byte =
        map == 3 ||
        (map == 1 && ((opcode & 0xfc) == 0x70 || opcode == 0xc2 || (opcode >= 0xc4 && opcode <= 0xc6)));
    size_t length = map == 1 && opcode == 0x77 ? at : at + operand_bytes(&padded[at]) + has_byte;
    bool is_known_map = map >= 1 && map <= 6 && map != 4;
    instruction->length = is_known_map && length <= size ? (uint8_t)length : 0;
    if (length > at && (padded[at] & 0xc7) == 5) {
        int32_t distance = 0;
        memcpy(&distance, &padded[at + 1], sizeof distance);
        instruction->reference = instruction->address + length + (uint64_t)distance;
    }
    return true;
}

/* Hints with a register operand, such as rdssp, which Capstone 4 lacks too. */
static uint8_t hint_length(const uint8_t *code, size_t size)
{
    size_t at = count_prefixes(code, MIN(size, LONGEST_INSTRUCTION));
    at += at < size && (code[at] & 0xf0) == 0x40;
    bool is_hint = at + 3 <= size && code[at] == 0x0f && code[at + 2] >= 0xc0 &&
                   (code[at + 1] == 0x1e || code[at + 1] == 0xae || code[at + 1] == 0x01);
    return is_hint ? (uint8_t)(at + 3) : 0;
}

static bool in_group(const struct decoder *decoder, unsigned group)
{
    return cs_insn_group(decoder->capstone, decoder->decoded, group);
}

static void classify_jump(const struct decoder *decoder, struct instruction *instruction)
{
    const cs_x86 *x86 = &decoder->decoded->detail->x86;
    const cs_x86_op *operand = &x86->operands[0];
    instruction->flow = FLOW_JUMP;
    if ((x86->opcode[0] & 0xf0) == 0x70 || (x86->opcode[0] == 0x0f && (x86->opcode[1] & 0xf0) == 0x80))
        instruction->condition = CONDITIONAL | (x86->opcode[x86->opcode[0] == 0x0f] & 0x0f);
    else if (decoder->decoded->id != X86_INS_JMP)
        instruction->condition = UNKNOWN_CONDITION;
    instruction->takes_probe &= instruction->condition != UNKNOWN_CONDITION;
    instruction->is_emulated = instruction->target;
    /* Compilers give the notrack prefix to a switch's jump alone. */
    instruction->uses_table =
        !instruction->target &&
        (decoder->decoded->bytes[0] == 0x3e || (operand->type == X86_OP_REG && operand->reg == decoder->sum));
    if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_INVALID &&
        operand->mem.scale == WORD_BYTES)
        instruction->reference = (uint64_t)operand->mem.disp;
}

static void classify_called_register(const cs_insn *decoded, struct instruction *instruction)
{
    g_autofree char *name = g_strconcat("%", decoded->op_str, NULL);
    struct marker_operand operand = {0};
    instruction->calls_register = operand_parse(name, 0, NULL, NULL, &operand);
    instruction->called_word = operand.base;
}

static void classify_flow(const struct decoder *decoder, struct instruction *instruction)
{
    const cs_insn *decoded = decoder->decoded;
    const cs_x86_op *first = &decoded->detail->x86.operands[0];
    bool is_jump = in_group(decoder, CS_GRP_JUMP) || in_group(decoder, CS_GRP_BRANCH_RELATIVE);
    if ((is_jump || decoded->id == X86_INS_CALL) && first->type == X86_OP_IMM)
        instruction->target = (uint64_t)first->imm;
    if (in_group(decoder, CS_GRP_CALL)) {
        instruction->flow = FLOW_CALL;
        if (first->type == X86_OP_REG)
            classify_called_register(decoded, instruction);
    } else if (is_jump) {
        classify_jump(decoder, instruction);
    } else if (decoded->id == X86_INS_RET) {
        instruction->flow = FLOW_RETURN;
    } else if (decoded->id == X86_INS_NOP) {
        instruction->flow = FLOW_PADDING;
        instruction->is_emulated = decoded->size == 1;
    } else if (decoded->id == X86_INS_INT3 || decoded->id == X86_INS_HLT || decoded->id == X86_INS_UD2) {
        instruction->flow = FLOW_STOP;
        instruction->takes_probe = false;
    } else if (in_group(decoder, CS_GRP_INT) || in_group(decoder, CS_GRP_PRIVILEGE) ||
               decoded->id == X86_INS_PUSHFQ || decoded->id == X86_INS_POPFQ) {
        /* A single step would block in a system call, or show its flag to the program. */
        instruction->takes_probe = false;
    }
}

static bool is_simple(unsigned id)
{
    static const unsigned simple[] = {
        X86_INS_MOV,   X86_INS_MOVABS, X86_INS_MOVZX,  X86_INS_MOVSXD, X86_INS_LEA,  X86_INS_ADD,
        X86_INS_SUB,   X86_INS_INC,    X86_INS_DEC,    X86_INS_IMUL,   X86_INS_AND,  X86_INS_OR,
        X86_INS_XOR,   X86_INS_NOT,    X86_INS_NEG,    X86_INS_SHL,    X86_INS_SHR,  X86_INS_SAR,
        X86_INS_ROL,   X86_INS_ROR,    X86_INS_NOP,    X86_INS_CMP,    X86_INS_TEST, X86_INS_ADDSD,
        X86_INS_MULSD, X86_INS_SUBSD,  X86_INS_MOVAPD, X86_INS_ENDBR64};
    for (size_t i = 0; i < G_N_ELEMENTS(simple); i++)
        if (id == simple[i])
            return true;
    return false;
}

static void classify_memory(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86 *x86 = &decoded->detail->x86;
    for (const cs_x86_op *operand = x86->operands; operand < x86->operands + x86->op_count; operand++) {
        if (operand->type != X86_OP_MEM)
            continue;
        x86_reg base = operand->mem.base;
        if (base == X86_REG_RIP) {
            instruction->reference = decoded->address + decoded->size + (uint64_t)operand->mem.disp;
        } else if ((base == X86_REG_RSP || base == X86_REG_RBP) && operand->mem.index == X86_REG_INVALID) {
            instruction->stack_register = base == X86_REG_RSP ? REGISTER_SP : REGISTER_FP;
            instruction->stack_offset = (int32_t)operand->mem.disp;
        } else if (base == X86_REG_INVALID && operand->mem.segment == X86_REG_INVALID) {
            instruction->reference = (uint64_t)operand->mem.disp;
        }
        /* Other memory may have to be paged in. */
        instruction->is_instant &= base == X86_REG_RIP || decoded->id == X86_INS_LEA;
    }
}

static void classify_registers(struct decoder *decoder, struct instruction *instruction)
{
    const cs_insn *decoded = decoder->decoded;
    const cs_x86_op *operands = decoded->detail->x86.operands;
    unsigned id = decoded->id;
    bool sets_register = decoded->detail->x86.op_count && operands[0].type == X86_OP_REG &&
                         id != X86_INS_CMP && id != X86_INS_TEST && id != X86_INS_PUSH;
    bool sets_stack = sets_register && operands[0].reg == X86_REG_RSP;
    bool from_frame = instruction->stack_register != NO_REGISTER
                          ? id == X86_INS_LEA
                          : operands[1].type == X86_OP_REG && operands[1].reg == X86_REG_RBP;
    instruction->replaces_stack =
        (sets_stack && id != X86_INS_ADD && id != X86_INS_SUB && id != X86_INS_AND && !from_frame) ||
        (id == X86_INS_XCHG && operands[1].type == X86_OP_REG && operands[1].reg == X86_REG_RSP);
    instruction->moves_stack = sets_stack || instruction->replaces_stack || id == X86_INS_PUSH ||
                               id == X86_INS_POP || id == X86_INS_PUSHFQ || id == X86_INS_POPFQ ||
                               id == X86_INS_ENTER || id == X86_INS_LEAVE;
    instruction->is_emulated |= id == X86_INS_PUSH && operands[0].type == X86_OP_REG;
    instruction->spares_arguments = id == X86_INS_ENDBR64 || id == X86_INS_NOP || id == X86_INS_CMP ||
                                    id == X86_INS_TEST ||
                                    (sets_register && (id == X86_INS_MOV || id == X86_INS_LEA) &&
                                     (operands[0].reg == X86_REG_RAX || operands[0].reg == X86_REG_EAX ||
                                      operands[0].reg == X86_REG_R10 || operands[0].reg == X86_REG_R11));
    if (id == X86_INS_POP) {
        instruction->stack_register = REGISTER_SP;
        instruction->stack_offset = 0;
    }
    bool is_sum = (id == X86_INS_ADD && operands[1].type == X86_OP_REG) ||
                  (id == X86_INS_LEA && operands[1].mem.index != X86_REG_INVALID);
    if (sets_register && is_sum && operands[0].size == WORD_BYTES)
        decoder->sum = operands[0].reg;
    else if ((sets_register && operands[0].reg == decoder->sum) || instruction->flow >= FLOW_CALL)
        decoder->sum = X86_REG_INVALID;
}

/* Its length is 0 when it is unknown. */
static struct instruction decode(struct decoder *decoder, const uint8_t *code, size_t size, uint64_t address)
{
    struct instruction instruction = {.address = address, .stack_register = NO_REGISTER};
    if (decode_vector(code, size, &instruction))
        return instruction;
    const uint8_t *next = code;
    size_t left = size;
    if (!cs_disasm_iter(decoder->capstone, &next, &left, &address, decoder->decoded)) {
        instruction.length = hint_length(code, size);
        return instruction;
    }
    instruction.length = (uint8_t)decoder->decoded->size;
    instruction.takes_probe = !has_refused_prefix(code, count_prefixes(code, instruction.length));
    instruction.is_instant = is_simple(decoder->decoded->id) && instruction.takes_probe;
    classify_memory(decoder->decoded, &instruction);
    classify_flow(decoder, &instruction);
    classify_registers(decoder, &instruction);
    return instruction;
}

GArray *instructions_decode(const uint8_t *code, size_t size, uint64_t address)
{
    GArray *instructions = g_array_new(FALSE, FALSE, sizeof(struct instruction));
    struct decoder decoder = {0};
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder.capstone) != CS_ERR_OK)
        return instructions;
    cs_option(decoder.capstone, CS_OPT_DETAIL, CS_OPT_ON);
    decoder.decoded = cs_malloc(decoder.capstone);
    for (size_t at = 0; at < size;) {
        struct instruction instruction = decode(&decoder, code + at, size - at, address + at);
        if (!instruction.length)
            break;
        g_array_append_val(instructions, instruction);
        at += instruction.length;
    }
    cs_free(decoder.decoded, 1);
    cs_close(&decoder.capstone);
    return instructions;
}

bool rule_is_as_called(const struct rule *rule)
{
    return rule->kind == RULE_SIMPLE && rule->frame_register == REGISTER_SP &&
           rule->frame_offset == WORD_BYTES;
}

bool instruction_uses_return_address(const struct instruction *instruction, const struct rule *rule)
{
    return instruction->stack_register == rule->frame_register &&
           instruction->stack_offset == (int64_t)rule->frame_offset - WORD_BYTES;
}
