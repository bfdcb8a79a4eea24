#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "binaries.h"
#include "symbol_tables.h"

static void add(struct symbol_table *table, uint64_t start, uint64_t size, const char *name)
{
    symbol_table_add(table, &(struct symbol){start, size, name, ""});
}

static void a_symbol_covers_exactly_its_range(void **state)
{
    assert_string_equal(name_at(*state, 0), "none");
    add(*state, 0x200, 0x10, "second");
    add(*state, 0x100, 0x10, "first");
    assert_string_equal(name_at(*state, 0xff), "none");
    assert_string_equal(name_at(*state, 0x100), "first");
    assert_string_equal(name_at(*state, 0x10f), "first");
    assert_string_equal(name_at(*state, 0x110), "none");
    add(*state, UINT64_MAX - 4, 100, "wraps");
    assert_string_equal(name_at(*state, UINT64_MAX - 1), "wraps");
    assert_string_equal(name_at(*state, 0x200), "second");
}

static void an_unsized_symbol_reaches_only_what_is_near(void **state)
{
    add(*state, 0x1000, 0, "unsized");
    add(*state, 0x1100, 0x10, "loaded_later");
    add(*state, 0x100000, 0, "last");
    assert_string_equal(name_at(*state, 0x10ff), "unsized");
    assert_string_equal(name_at(*state, 0x1100), "loaded_later");
    assert_string_equal(name_at(*state, 0x1110), "none");
    assert_string_equal(name_at(*state, 0x101000), "last");
    assert_string_equal(name_at(*state, 0x200000), "none");
}

static void a_true_size_replaces_an_unknown_one(void **state)
{
    add(*state, 0x1000, 0, "program");
    add(*state, 0x1000, 0x20, "program");
    add(*state, 0x1000, 0, "program");
    assert_string_equal(name_at(*state, 0x101f), "program");
    assert_string_equal(name_at(*state, 0x1020), "none");
}

static const char *name_by_scanning(const struct symbol *symbols, size_t count, uint64_t address)
{
    const char *name = NULL;
    for (size_t i = 0; i < count; i++) {
        if (address - symbols[i].start >= symbols[i].size)
            continue;
        if (name && name != symbols[i].name)
            return "none";
        name = symbols[i].name;
    }
    return name ? name : "none";
}

static void overlaps_are_judged_as_a_full_scan_would(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {"a", "b", "c"};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 500; round++) {
        struct symbol symbols[7];
        struct symbol_table *table = symbol_table_new();
        for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++) {
            symbols[i] = (struct symbol){g_rand_int(random) % 40, 1 + g_rand_int(random) % 20,
                                         names[g_rand_int(random) % 3], ""};
            symbol_table_add(table, &symbols[i]);
        }
        for (uint64_t address = 0; address < 64; address++)
            assert_string_equal(name_at(table, address),
                                name_by_scanning(symbols, G_N_ELEMENTS(symbols), address));
        symbol_table_free(table);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_symbol_covers_exactly_its_range, create_table, free_table),
        cmocka_unit_test_setup_teardown(an_unsized_symbol_reaches_only_what_is_near, create_table,
                                        free_table),
        cmocka_unit_test_setup_teardown(a_true_size_replaces_an_unknown_one, create_table, free_table),
        cmocka_unit_test(overlaps_are_judged_as_a_full_scan_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
