#include "symbols/unwind/expression.h"

#include <dwarf.h>

enum {
    OPERANDS_MAX = 16,
    WORD_BITS = 64
};

static bool produce(const Dwarf_Op *operation, const struct expression_context *context, uint64_t *value)
{
    uint8_t atom = operation->atom;
    bool known = true;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        *value = atom - DW_OP_lit0;
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        *value = operation->number;
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
        known = registers_get(context->registers, atom - DW_OP_breg0, value);
        *value += operation->number;
    } else if (atom == DW_OP_bregx) {
        known = registers_get(context->registers, operation->number, value);
        *value += operation->number2;
    } else if (atom == DW_OP_call_frame_cfa) {
        *value = context->frame_address;
    } else {
        known = false;
    }
    return known;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_or:
        *left |= right;
        return true;
    case DW_OP_xor:
        *left ^= right;
        return true;
    case DW_OP_shl:
        *left = right < WORD_BITS ? *left << right : 0;
        return true;
    case DW_OP_shr:
        *left = right < WORD_BITS ? *left >> right : 0;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    case DW_OP_lt:
        *left = (int64_t)*left < (int64_t)right;
        return true;
    case DW_OP_ne:
        *left = *left != right;
        return true;
    default:
        return false;
    }
}

/* `top` points past the last operand. */
static bool apply(const Dwarf_Op *operation, const struct expression_context *context, const uint64_t *bottom,
                  uint64_t **top)
{
    **top = 0;
    if (produce(operation, context, *top)) {
        ++*top;
        return true;
    }
    if (*top == bottom)
        return false;
    uint64_t *last = *top - 1;
    switch (operation->atom) {
    case DW_OP_plus_uconst:
        *last += operation->number;
        return true;
    case DW_OP_deref:
        return snapshot_read(context->snapshot, *last, last);
    case DW_OP_stack_value:
        return true;
    case DW_OP_dup:
        *(*top)++ = *last;
        return true;
    case DW_OP_drop:
        --*top;
        return true;
    default:
        --*top;
        return last > bottom && combine(operation->atom, last - 1, *last);
    }
}

bool expression_value(const struct expression *expression, const struct expression_context *context,
                      uint64_t *value)
{
    uint64_t operands[OPERANDS_MAX] = {0};
    uint64_t *top = operands;
    for (size_t i = 0; i < expression->count; i++)
        if (top == operands + OPERANDS_MAX || !apply(&expression->operations[i], context, operands, &top))
            return false;
    if (top == operands)
        return false;
    *value = top[-1];
    return true;
}

bool expression_content(const struct expression *expression, const struct expression_context *context,
                        uint64_t *value)
{
    if (expression->count == 0)
        return false;
    const Dwarf_Op *last = &expression->operations[expression->count - 1];
    if (last->atom == DW_OP_regx)
        return registers_get(context->registers, last->number, value);
    return expression_value(expression, context, value) &&
           (last->atom == DW_OP_stack_value || snapshot_read(context->snapshot, *value, value));
}
