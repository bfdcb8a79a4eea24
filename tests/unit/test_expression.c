#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dwarf.h>
#include <glib.h>

#include "symbols/unwind/expression.h"

#define OPERATION(name, operand)                              \
    {                                                         \
        .atom = DW_OP_##name, .number = (Dwarf_Word)(operand) \
    }
#define EXPRESSION(...) \
    (&(struct expression){(Dwarf_Op[]){__VA_ARGS__}, sizeof((Dwarf_Op[]){__VA_ARGS__}) / sizeof(Dwarf_Op)})

static const uint64_t words[] = {111, 0x1010, 333};
static struct snapshot snapshot = {.start = 0x1000, .size = sizeof words, .bytes = (const uint8_t *)words};
static struct registers registers = {
    .values = {[REGISTER_SP] = 0x1000, [REGISTER_FP] = 0x1010},
    .known = REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP),
};
static const struct expression_context context = {&registers, &snapshot, 0x1018};

static uint64_t value_of(const struct expression *expression)
{
    uint64_t value = 0;
    assert_true(expression_value(expression, &context, &value));
    return value;
}

static uint64_t content_of(const struct expression *expression)
{
    uint64_t value = 0;
    assert_true(expression_content(expression, &context, &value));
    return value;
}

static void assert_refused(const struct expression *expression)
{
    uint64_t value = 0;
    assert_false(expression_value(expression, &context, &value));
    assert_false(expression_content(expression, &context, &value));
}

static void test_a_plt_entry_has_pushed_a_word_from_its_eleventh_byte(G_GNUC_UNUSED void **state)
{
    for (uint64_t offset = 0; offset < 16; offset++) {
        registers_set(&registers, REGISTER_IP, 0x401020 + offset);
        uint64_t frame = value_of(EXPRESSION(OPERATION(breg7, 8), OPERATION(breg16, 0), OPERATION(lit15, 0),
                                             OPERATION(and, 0), OPERATION(lit11, 0), OPERATION(ge, 0),
                                             OPERATION(lit3, 0), OPERATION(shl, 0), OPERATION(plus, 0)));
        assert_int_equal(frame, offset < 11 ? 0x1008 : 0x1010);
    }
}

static void test_arithmetic(G_GNUC_UNUSED void **state)
{
    static const struct {
        uint8_t atom;
        int64_t left, right, result;
    } cases[] = {
        {DW_OP_minus, 3, 5, -2}, {DW_OP_mul, -3, 5, -15}, {DW_OP_or, 6, 3, 7},   {DW_OP_xor, 6, 3, 5},
        {DW_OP_shr, 32, 2, 8},   {DW_OP_shr, -1, 64, 0},  {DW_OP_shl, 1, 64, 0}, {DW_OP_lt, -1, 0, 1},
        {DW_OP_ge, -1, 0, 0},    {DW_OP_ne, 4, 4, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_int_equal(value_of(EXPRESSION(OPERATION(consts, cases[i].left),
                                             OPERATION(consts, cases[i].right), {.atom = cases[i].atom})),
                         cases[i].result);
    assert_int_equal(value_of(EXPRESSION(OPERATION(lit3, 0), OPERATION(dup, 0), OPERATION(mul, 0),
                                         OPERATION(lit1, 0), OPERATION(drop, 0))),
                     9);
}

static void test_content_is_in_memory_a_register_or_the_value_itself(G_GNUC_UNUSED void **state)
{
    assert_int_equal(content_of(EXPRESSION(OPERATION(call_frame_cfa, 0), OPERATION(plus_uconst, -24))), 111);
    assert_int_equal(content_of(EXPRESSION(OPERATION(breg6, -8), OPERATION(deref, 0))), 333);
    assert_int_equal(content_of(EXPRESSION(OPERATION(regx, REGISTER_FP))), 0x1010);
    assert_int_equal(content_of(EXPRESSION(OPERATION(breg7, 4), OPERATION(stack_value, 0))), 0x1004);
}

static void test_a_word_that_was_not_copied_is_noted(G_GNUC_UNUSED void **state)
{
    assert_refused(EXPRESSION(OPERATION(breg7, 17), OPERATION(deref, 0)));
    assert_int_equal(snapshot.lacked, 0x1011);
}

static void test_what_is_malformed_or_unknown_has_no_value(G_GNUC_UNUSED void **state)
{
    assert_refused(&(struct expression){0});
    assert_refused(EXPRESSION(OPERATION(deref, 0)));
    assert_refused(EXPRESSION(OPERATION(lit1, 0), OPERATION(plus, 0)));
    assert_refused(EXPRESSION(OPERATION(lit1, 0), OPERATION(drop, 0)));
    assert_refused(EXPRESSION(OPERATION(lit1, 0), OPERATION(lit1, 0), OPERATION(bra, -3)));
    assert_refused(EXPRESSION(OPERATION(lit1, 0), OPERATION(breg3, 0)));
    assert_refused(EXPRESSION(OPERATION(bregx, 1000)));
    Dwarf_Op flood[100] = {OPERATION(lit1, 0)};
    for (size_t i = 1; i < G_N_ELEMENTS(flood); i++)
        flood[i].atom = DW_OP_dup;
    assert_refused(&(struct expression){flood, G_N_ELEMENTS(flood)});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_plt_entry_has_pushed_a_word_from_its_eleventh_byte),
        cmocka_unit_test(test_arithmetic),
        cmocka_unit_test(test_content_is_in_memory_a_register_or_the_value_itself),
        cmocka_unit_test(test_a_word_that_was_not_copied_is_noted),
        cmocka_unit_test(test_what_is_malformed_or_unknown_has_no_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
