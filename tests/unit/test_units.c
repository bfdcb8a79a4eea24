#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/units.h"

struct accepted {
    const char *text;
    uint64_t value;
};

typedef bool (*parser)(const char *text, uint64_t *value, GError **error);

static bool parse_pages(const char *text, uint64_t *bytes, GError **error)
{
    return units_parse_size(text, 4096, bytes, error);
}

static void assert_accepted(parser parse, const struct accepted *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t value = UINT64_MAX;
        if (!parse(cases[i].text, &value, NULL))
            fail_msg("'%s' was refused", cases[i].text);
        assert_int_equal(value, cases[i].value);
    }
}

static void assert_refused(parser parse, const char *text, const char *reason)
{
    g_autoptr(GError) error = NULL;
    uint64_t value = 7;
    assert_false(parse(text, &value, &error));
    assert_int_equal(value, 7);
    if (!strstr(error->message, text) || !strstr(error->message, reason) || !strchr(error->message, '\n'))
        fail_msg("'%s' lacks the input, '%s' or a next step", error->message, reason);
}

static void times_take_units_and_default_to_seconds(void **state G_GNUC_UNUSED)
{
    const struct accepted cases[] = {
        {"0", 0},          {"2", 2000000000},    {".5", 500000000},     {"1.5s", 1500000000},
        {"7ns", 7},        {"20us", 20000},      {"20µs", 20000},       {" 20 MS ", 20000000},
        {"1e-3", 1000000}, {"2m", 120000000000}, {"1H", 3600000000000}, {"1 day", 86400000000000},
    };
    assert_accepted(units_parse_time, cases, G_N_ELEMENTS(cases));
}

static void sizes_are_binary_and_bare_numbers_count_the_given_unit(void **state G_GNUC_UNUSED)
{
    const struct accepted cases[] = {
        {"16", 65536},         {"16b", 16},        {"256K", 262144},
        {"256kb", 262144},     {"2 MiB", 2097152}, {"1.5GiB", 1610612736},
        {"1T", 1099511627776},
    };
    assert_accepted(parse_pages, cases, G_N_ELEMENTS(cases));
}

static void counts_are_decimal_and_whole(void **state G_GNUC_UNUSED)
{
    const struct accepted cases[] = {
        {"997", 997}, {"010", 10}, {"10k", 10000}, {"1.1k", 1100}, {"1e6", 1000000}, {"2kHz", 2000},
    };
    assert_accepted(units_parse_count, cases, G_N_ELEMENTS(cases));
    assert_refused(units_parse_count, "2.5", "whole");
}

static void refusals_name_the_input_and_the_reason(void **state G_GNUC_UNUSED)
{
    const parser parsers[] = {units_parse_time, parse_pages, units_parse_count};
    const char *const nonsense[] = {"", " ", "m", "nan", "1x", "1 2", "1..2", "1 m min", "1k kb"};
    for (size_t i = 0; i < G_N_ELEMENTS(parsers); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(nonsense); j++)
            assert_refused(parsers[i], nonsense[j], "not understood");
        assert_refused(parsers[i], "-1", "negative");
        assert_refused(parsers[i], "1e30", "too large");
        assert_refused(parsers[i], "inf", "too large");
        assert_refused(parsers[i], "1,500", "comma");
    }
}

static void choices_ignore_case_and_are_listed_when_none_fits(void **state G_GNUC_UNUSED)
{
    const char *const choices[] = {"text", "csv", NULL};
    int index = -1;
    assert_true(units_parse_choice(" CSV ", choices, &index, NULL));
    assert_int_equal(index, 1);

    g_autoptr(GError) error = NULL;
    assert_false(units_parse_choice("cs", choices, &index, &error));
    assert_non_null(strstr(error->message, "text, csv"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_take_units_and_default_to_seconds),
        cmocka_unit_test(sizes_are_binary_and_bare_numbers_count_the_given_unit),
        cmocka_unit_test(counts_are_decimal_and_whole),
        cmocka_unit_test(refusals_name_the_input_and_the_reason),
        cmocka_unit_test(choices_ignore_case_and_are_listed_when_none_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
