#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "binaries.h"

static void print_symbol(void *text, const struct symbol *symbol)
{
    g_string_append_printf(text, "%lx+%lx=%s|", symbol->start, symbol->size, symbol->name);
}

static void assert_parsed(const char *map, size_t bytes_left, const char *expected)
{
    g_autoptr(GString) found = g_string_new(NULL);
    assert_int_equal(perf_map_parse(map, strlen(map), print_symbol, found), strlen(map) - bytes_left);
    assert_string_equal(found->str, expected);
}

static void the_dialects_of_jits_are_understood(void **state G_GNUC_UNUSED)
{
    assert_parsed("7f00 1A JS:~run /app/a b.js:3\n", 0, "7f00+1a=JS:~run /app/a b.js:3|");
    assert_parsed("0x00007F00 0X10 void Main.run()\r\n", 0, "7f00+10=void Main.run()|");
    assert_parsed("  10\t20\t\tpy::f \n30 1 g\n", 0, "10+20=py::f|30+1=g|");
}

static void junk_costs_only_its_own_line(void **state G_GNUC_UNUSED)
{
    assert_parsed("\n# note\n10\n10 20\n10 20 \r\n10 0 empty\n-1 5 f\n10 2z f\n0x 1 f\n"
                  "10000000000000000 1 wide\nffffffffffffffff 2 wraps\n10 20 good\n",
                  0, "10+20=good|");
}

static void a_line_that_is_still_being_written_waits(void **state G_GNUC_UNUSED)
{
    assert_parsed("", 0, "");
    assert_parsed("10 20 whole\n30 40 hal", strlen("30 40 hal"), "10+20=whole|");
}

static void a_huge_line_is_cut_and_not_waited_for(void **state G_GNUC_UNUSED)
{
    g_autofree char *name = g_strnfill(1000000, 'x');
    g_autofree char *map = g_strdup_printf("1 2 %s\n3 4 %s", name, name);
    g_autofree char *expected =
        g_strdup_printf("1+2=%.*s|3+4=%.*s|", SYMBOL_NAME_MAX, name, SYMBOL_NAME_MAX, name);
    assert_parsed(map, 0, expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_dialects_of_jits_are_understood),
        cmocka_unit_test(junk_costs_only_its_own_line),
        cmocka_unit_test(a_line_that_is_still_being_written_waits),
        cmocka_unit_test(a_huge_line_is_cut_and_not_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
