/* The operands of USDT markers on arm64: 5, x0, [sp,16], [x1,x2]. Spaces after commas are gone. */
#include <string.h>

#include "record/probes/instruction.h"

static bool parse_register(const char *text, uint8_t *word)
{
    uint64_t number = REGISTER_SP;
    bool is_known = g_str_equal(text, "sp") ||
                    ((text[0] == 'x' || text[0] == 'w') &&
                     g_ascii_string_to_unsigned(text + 1, 10, 0, REGISTER_RETURN, &number, NULL));
    if (is_known)
        *word = (uint8_t)number;
    return is_known;
}

static bool parse_constant(const char *text, struct marker_operand *operand)
{
    char *end = NULL;
    text += text[0] == '#';
    operand->constant = (int64_t)g_ascii_strtoull(text, &end, 0);
    return end != text && !*end;
}

/* An index of 32 bits would have to be extended, which a marker_operand cannot say. */
static bool parse_address(const char *text, struct marker_operand *operand)
{
    if (!g_str_has_suffix(text, "]"))
        return false;
    g_autofree char *inside = g_strndup(text + 1, strlen(text) - 2);
    g_auto(GStrv) parts = g_strsplit(inside, ",", 2);
    return parts[0] && parse_register(parts[0], &operand->base) &&
           (!parts[1] || parse_constant(parts[1], operand) ||
            (parts[1][0] == 'x' && parse_register(parts[1], &operand->index)));
}

bool operand_parse(const char *text, G_GNUC_UNUSED uint64_t address, G_GNUC_UNUSED variable_finder find,
                   G_GNUC_UNUSED const void *context, struct marker_operand *operand)
{
    operand->base = operand->index = NO_REGISTER;
    operand->constant = 0;
    operand->in_memory = text[0] == '[';
    if (operand->in_memory)
        return parse_address(text, operand);
    return g_str_equal(text, "xzr") || g_str_equal(text, "wzr") || parse_register(text, &operand->base) ||
           parse_constant(text, operand);
}
