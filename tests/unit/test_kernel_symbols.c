#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "binaries.h"
#include "symbol_tables.h"

static bool read_text(struct symbol_table *table, const char *text)
{
    FILE *stream = fmemopen((char *)text, strlen(text), "r");
    bool visible = kernel_symbols_read(stream, add_to_table, table);
    fclose(stream);
    return visible;
}

static void hidden_addresses_are_reported(void **state)
{
    assert_false(read_text(*state, "0000000000000000 T schedule\n0000000000000000 t idle\n"));
    assert_string_equal(name_at(*state, 0), "none");
}

static void padding_and_section_edges_name_nothing(void **state)
{
    assert_true(read_text(*state,
                          "1000 T _stext\n1000 T _text\n1000 t startup\n"
                          "1100 T __pfx_schedule\n1110 T __sched_text_start\n1110 T schedule\n"
                          "1200 t __cfi_checked\n1210 t checked\n1300 T _etext\n1400 D jiffies\njunk\n"));
    assert_string_equal(name_at(*state, 0x10ff), "startup");
    assert_string_equal(name_at(*state, 0x1100), "none");
    assert_string_equal(name_at(*state, 0x1110), "schedule");
    assert_string_equal(name_at(*state, 0x1200), "checked");
    assert_string_equal(name_at(*state, 0x12ff), "checked");
    assert_string_equal(name_at(*state, 0x1300), "none");
    assert_string_equal(name_at(*state, 0x1400), "none");
}

static void the_familiar_alias_wins(void **state)
{
    read_text(*state, "1000 T __memcpy\n1000 T memcpy\n1000 T __pi_memcpy\n"
                      "1100 t __do_sys_fork\n1100 T __ia32_sys_fork\n1100 T __x64_sys_fork\n"
                      "1200 W stub\n1200 t __real_code\n");
    assert_string_equal(name_at(*state, 0x1000), "memcpy");
    assert_string_equal(name_at(*state, 0x1100), "__x64_sys_fork");
    assert_string_equal(name_at(*state, 0x1200), "__real_code");
}

static void modules_come_in_any_order(void **state)
{
    read_text(*state, "1000 T core\n900100 t xfs_write\t[xfs]\n900000 t xfs_read\t[xfs]\n"
                      "800000 T nfs_open\t[nfs]\n");
    assert_string_equal(name_at(*state, 0x9000ff), "xfs_read");
    assert_string_equal(name_at(*state, 0x900100), "xfs_write");
    assert_string_equal(symbol_table_find(*state, 0x800010)->module, "nfs");
    assert_int_equal(symbol_table_module_start(*state, "xfs"), 0x900000);
    assert_string_equal(name_at(*state, 0x400000), "none");
    assert_string_equal(name_at(*state, 0x880000), "none");
}

static void code_loaded_into_a_gap_is_no_conflict(void **state)
{
    read_text(*state, "1000 t nfs_last\t[nfs]\n8000 t bpf_prog_a\t[bpf]\n9000 t bpf_prog_c\t[bpf]\n");
    read_text(*state, "1000 t nfs_last\t[nfs]\n3000 t xfs_first\t[xfs]\n8000 t bpf_prog_a\t[bpf]\n");
    symbol_table_add(*state, &(struct symbol){0x8400, 0x40, "bpf_prog_b", "bpf"});
    assert_string_equal(name_at(*state, 0x1010), "nfs_last");
    assert_string_equal(name_at(*state, 0x3010), "xfs_first");
    assert_string_equal(name_at(*state, 0x8010), "bpf_prog_a");
    assert_string_equal(name_at(*state, 0x8410), "bpf_prog_b");
    assert_string_equal(name_at(*state, 0x8440), "none");
}

static void code_that_was_replaced_has_no_name(void **state)
{
    read_text(*state, "8000 t bpf_prog_old\t[bpf]\n");
    symbol_table_add(*state, &(struct symbol){0x8000, 0x40, "bpf_prog_new", "bpf"});
    assert_string_equal(name_at(*state, 0x8010), "none");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(hidden_addresses_are_reported, create_table, free_table),
        cmocka_unit_test_setup_teardown(padding_and_section_edges_name_nothing, create_table, free_table),
        cmocka_unit_test_setup_teardown(the_familiar_alias_wins, create_table, free_table),
        cmocka_unit_test_setup_teardown(modules_come_in_any_order, create_table, free_table),
        cmocka_unit_test_setup_teardown(code_loaded_into_a_gap_is_no_conflict, create_table, free_table),
        cmocka_unit_test_setup_teardown(code_that_was_replaced_has_no_name, create_table, free_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
