/* A sandbox that was taken over may answer with any bytes. The sanitizers watch how they are read. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dwarf.h>
#include <string.h>

#include "symbols/elf/symbol_reader.h"
#include "symbols/unwind/rule_rows.h"

enum {
    BASE = 0x401000,
    ROUNDS = 20000
};

static const Dwarf_Op from_stack[] = {{.atom = DW_OP_bregx, .number = REGISTER_SP, .number2 = 160},
                                      {.atom = DW_OP_deref}};
static const struct general_rule signal_frame = {true, {from_stack, 2}, {[REGISTER_IP] = {from_stack, 1}}};

/* 16 bytes of each rule, and 16 without one before the last. */
static GBytes *pack_example(void)
{
    struct rule_packer *packer = rule_packer_new();
    const struct rule simple = {RULE_SIMPLE, REGISTER_SP, .frame_offset = 8};
    rule_packer_add(packer, BASE, BASE + 8, &simple);
    rule_packer_add(packer, BASE + 8, BASE + 16, &simple);
    rule_packer_add(packer, BASE + 16, BASE + 32, &(struct rule){RULE_GENERAL, .general = &signal_frame});
    rule_packer_add(packer, BASE + 48, BASE + 64, &(struct rule){.kind = RULE_OUTERMOST});
    return rule_packer_finish(packer);
}

static void rules_come_back_as_they_were_packed(void **state G_GNUC_UNUSED)
{
    g_autoptr(GBytes) packed = pack_example();
    struct rule_rows *rows = rule_rows_unpack(packed);
    const enum rule_kind kinds[] = {RULE_SIMPLE, RULE_GENERAL, RULE_NONE, RULE_OUTERMOST};
    uint64_t start = 0;
    for (uint64_t offset = 0; offset < 64; offset++) {
        struct rule rule = rule_rows_find(rows, BASE + offset, &start);
        assert_int_equal(rule.kind, kinds[offset / 16]);
        assert_int_equal(start, BASE + offset / 16 * 16);
        assert_int_equal(rule.extent, 15 - offset % 16);
    }
    assert_int_equal(rule_rows_find(rows, BASE - 1, &start).kind, RULE_NONE);
    assert_int_equal(rule_rows_find(rows, BASE + 64, &start).kind, RULE_NONE);
    const struct general_rule *general = rule_rows_find(rows, BASE + 16, &start).general;
    assert_true(general->is_signal_frame);
    assert_int_equal(general->frame_address.count, 2);
    assert_int_equal(general->registers[REGISTER_IP].operations[0].number2, 160);
    rule_rows_free(rows);
}

static GBytes *damage(GRand *random, GBytes *whole)
{
    size_t size = g_bytes_get_size(whole);
    if (g_rand_int_range(random, 0, 8) == 0)
        size = (size_t)g_rand_int_range(random, 1, (int)size);
    uint8_t *bytes = g_memdup2(g_bytes_get_data(whole, NULL), size);
    for (int count = g_rand_int_range(random, 1, 4); count > 0; count--)
        bytes[g_rand_int_range(random, 0, (int)size)] =
            (uint8_t)(g_rand_boolean(random) ? g_rand_int(random) : g_rand_int(random) % 4);
    return g_bytes_new_take(bytes, size);
}

static void use_rule(const struct rule *rule)
{
    assert_in_range(rule->kind, RULE_NONE, RULE_FRAME_POINTER);
    assert_in_range(rule->frame_register, 0, REGISTER_COUNT - 1);
    struct expression_context context = {&(struct registers){.known = REGISTER_BIT(REGISTER_SP)},
                                         &(struct snapshot){0}, 0};
    uint64_t value = 0;
    for (int i = 0; rule->kind == RULE_GENERAL && i < REGISTER_COUNT; i++) {
        expression_value(&rule->general->frame_address, &context, &value);
        expression_content(&rule->general->registers[i], &context, &value);
    }
}

static void damaged_rules_are_refused_or_harmless(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GBytes) whole = pack_example();
    unsigned accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(GBytes) packed = damage(random, whole);
        struct rule_rows *rows = rule_rows_unpack(packed);
        if (!rows)
            continue;
        for (uint64_t address = BASE - 8, start; address < BASE + 72; address += 8) {
            struct rule rule = rule_rows_find(rows, address, &start);
            use_rule(&rule);
        }
        rule_rows_free(rows);
        accepted++;
    }
    assert_in_range(accepted, ROUNDS / 100, ROUNDS - ROUNDS / 100);
}

static void append_symbol(GString *answer, uint64_t start, uint64_t size, const char *name)
{
    g_string_append_len(answer, (const char *)(uint64_t[]){start, size}, 2 * sizeof(uint64_t));
    g_string_append_len(g_string_append(answer, name), "\0\0", 2);
}

static void count_symbol(void *count, const struct symbol *symbol)
{
    assert_in_range(strlen(symbol->name) + strlen(symbol->module), 0, 2 * SYMBOL_NAME_MAX);
    ++*(unsigned *)count;
}

/* -1 when it is refused, which must be before any symbol is passed on. */
static int count_symbols(GBytes *answer)
{
    unsigned count = 0;
    if (symbol_reader_unpack(answer, &(uint64_t){0}, count_symbol, &count))
        return (int)count;
    assert_int_equal(count, 0);
    return -1;
}

static GBytes *answer_ending_with(uint64_t start, uint64_t size, const char *name)
{
    GString *answer = g_string_new_len((const char *)&(uint64_t){0}, sizeof(uint64_t));
    append_symbol(answer, BASE, 16, "main");
    append_symbol(answer, start, size, name);
    return g_string_free_to_bytes(answer);
}

static void damaged_symbols_are_refused_as_a_whole(void **state G_GNUC_UNUSED)
{
    g_autofree char *too_long = g_strnfill(SYMBOL_NAME_MAX + 1, 'x');
    g_autoptr(GBytes) longest = answer_ending_with(1, 1, too_long + 1);
    g_autoptr(GBytes) longer = answer_ending_with(1, 1, too_long);
    g_autoptr(GBytes) wrapping = answer_ending_with(2, UINT64_MAX, "f");
    g_autoptr(GBytes) sound = answer_ending_with(1, 1, "f");
    assert_int_equal(count_symbols(longest), 2);
    assert_int_equal(count_symbols(longer), -1);
    assert_int_equal(count_symbols(wrapping), -1);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(GBytes) answer = damage(random, sound);
        assert_true(count_symbols(answer) <= 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_come_back_as_they_were_packed),
        cmocka_unit_test(damaged_rules_are_refused_or_harmless),
        cmocka_unit_test(damaged_symbols_are_refused_as_a_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
