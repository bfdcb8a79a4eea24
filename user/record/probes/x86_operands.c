/* The operands of USDT markers in AT&T syntax: $5, %eax, -8(%rbp,%rax,4), 8+name(%rip). */
#include <stddef.h>
#include <string.h>

#include "record/probes/instruction.h"

#define WORD_OF(name) (offsetof(struct pt_regs, name) / WORD_BYTES)
#define NUMBERED(name)                             \
    {                                              \
        WORD_OF(name),                             \
        {                                          \
#name, #name "d", #name "w", #name "b" \
        }                                          \
    }
#define NAME_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_."

enum {
    HIGH_BYTE = 4,
    SPELLINGS
};

static const struct {
    uint8_t word;
    const char *names[SPELLINGS];
} registers[] = {
    {WORD_OF(rax), {"rax", "eax", "ax", "al", "ah"}},
    {WORD_OF(rbx), {"rbx", "ebx", "bx", "bl", "bh"}},
    {WORD_OF(rcx), {"rcx", "ecx", "cx", "cl", "ch"}},
    {WORD_OF(rdx), {"rdx", "edx", "dx", "dl", "dh"}},
    {WORD_OF(rsi), {"rsi", "esi", "si", "sil"}},
    {WORD_OF(rdi), {"rdi", "edi", "di", "dil"}},
    {WORD_OF(rbp), {"rbp", "ebp", "bp", "bpl"}},
    {WORD_OF(rsp), {"rsp", "esp", "sp", "spl"}},
    {WORD_OF(rip), {"rip"}},
    NUMBERED(r8),
    NUMBERED(r9),
    NUMBERED(r10),
    NUMBERED(r11),
    NUMBERED(r12),
    NUMBERED(r13),
    NUMBERED(r14),
    NUMBERED(r15),
};

static bool parse_register(const char *text, uint8_t *word, uint8_t *shift)
{
    for (size_t i = 0; text[0] == '%' && i < G_N_ELEMENTS(registers); i++)
        for (int spelling = 0; spelling < SPELLINGS; spelling++)
            if (g_strcmp0(text + 1, registers[i].names[spelling]) == 0) {
                *word = registers[i].word;
                *shift = spelling == HIGH_BYTE ? CHAR_BIT : 0;
                return true;
            }
    return false;
}

/* Numbers and at most one variable, up to a parenthesis or the end. */
static bool parse_sum(const char **text, variable_finder find, const void *context, uint64_t *sum,
                      bool *has_variable)
{
    for (const char *at = *text; *at && *at != '('; *text = at) {
        bool is_negative = *at == '-';
        at += *at == '-' || *at == '+';
        size_t length = strspn(at, NAME_LETTERS);
        g_autofree char *term = g_strndup(at, length);
        at += length;
        char *end = NULL;
        uint64_t value = g_ascii_strtoull(term, &end, 0);
        if (!length || *end) {
            if (is_negative || *has_variable || !(value = find(context, term)))
                return false;
            *has_variable = true;
        }
        *sum += is_negative ? -value : value;
    }
    return true;
}

/* "(BASE,INDEX,SCALE)", of which any may be missing. */
static bool parse_address(const char *text, struct marker_operand *operand)
{
    if (!g_str_has_suffix(text, ")"))
        return false;
    g_autofree char *inside = g_strndup(text + 1, strlen(text) - 2);
    g_auto(GStrv) parts = g_strsplit(inside, ",", 3);
    guint count = g_strv_length(parts);
    uint64_t factor = 1;
    uint8_t unused = 0;
    if (!count || (parts[0][0] && !parse_register(parts[0], &operand->base, &unused)) ||
        (count > 1 && !parse_register(parts[1], &operand->index, &unused)) ||
        (count > 2 && !g_ascii_string_to_unsigned(parts[2], 10, 1, WORD_BYTES, &factor, NULL)))
        return false;
    operand->scale = (uint8_t)(g_bit_storage(factor) - 1);
    return true;
}

bool operand_parse(const char *text, uint64_t address, variable_finder find, const void *context,
                   struct marker_operand *operand)
{
    operand->base = operand->index = NO_REGISTER;
    if (text[0] == '%')
        return parse_register(text, &operand->base, &operand->shift);
    operand->in_memory = text[0] != '$';
    text += !operand->in_memory;
    uint64_t sum = 0;
    bool has_variable = false;
    if (!text[0] || !parse_sum(&text, find, context, &sum, &has_variable) ||
        (text[0] && (!operand->in_memory || !parse_address(text, operand))))
        return false;
    /* The probe sees the marker's own address in rip. */
    bool is_relative = operand->base == WORD_OF(rip);
    operand->constant = (int64_t)(is_relative ? sum - address : sum);
    return has_variable || !is_relative;
}
