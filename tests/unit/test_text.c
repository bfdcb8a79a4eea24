#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "base/text.h"

static void assert_printed_as(const char *text, const char *expected)
{
    g_autofree char *printable = text_printable(text);
    assert_string_equal(printable, expected);
}

static void ordinary_text_is_unchanged(void **state G_GNUC_UNUSED)
{
    assert_printed_as("", "");
    assert_printed_as("std::map<int, größe>::at", "std::map<int, größe>::at");
}

static void terminal_controls_are_escaped(void **state G_GNUC_UNUSED)
{
    assert_printed_as("\033[2J\r\n\177", "\\x1b[2J\\x0d\\x0a\\x7f");
    assert_printed_as("\xc2\x9b", "\\x9b");
    assert_printed_as("\xe2\x80\x8f", "\\u200f");
}

static void a_name_cut_inside_a_character_becomes_valid(void **state G_GNUC_UNUSED)
{
    assert_printed_as("gr\xc3", "gr\xef\xbf\xbd");
}

static void assert_nearest(const char *word, const char *expected)
{
    const char *const names[] = {"cycles", "cpu-clock", "task-clock", "ab1", "ab2", "ab3", "ab4"};
    g_autofree char *nearest = text_nearest(word, names, G_N_ELEMENTS(names));
    assert_string_equal(nearest ? nearest : "nothing", expected);
}

static void only_the_closest_names_are_suggested(void **state G_GNUC_UNUSED)
{
    assert_nearest("cylces", "cycles");
    assert_nearest("CPU_CLOCK", "cpu-clock");
    assert_nearest("ab4x", "ab4");
    assert_nearest("ab", "ab1, ab2, ab3");
}

static void nothing_is_suggested_for_a_distant_word(void **state G_GNUC_UNUSED)
{
    assert_nearest("instructions", "nothing");
    g_autofree char *very_long = g_strnfill(300, 'x');
    assert_nearest(very_long, "nothing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_text_is_unchanged),
        cmocka_unit_test(terminal_controls_are_escaped),
        cmocka_unit_test(a_name_cut_inside_a_character_becomes_valid),
        cmocka_unit_test(only_the_closest_names_are_suggested),
        cmocka_unit_test(nothing_is_suggested_for_a_distant_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
