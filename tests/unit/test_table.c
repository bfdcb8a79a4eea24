#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "report/output/formats.h"

static const struct column columns[] = {
    {"name", COLUMN_TEXT},
    {"binary", COLUMN_PATH},
    {"time_s", COLUMN_SECONDS},
    {"count", COLUMN_INTEGER},
};

static int make_table(void **state)
{
    struct table *table = table_new(columns, G_N_ELEMENTS(columns));
    table_add_row(table, (struct cell[]){CELL_TEXT("-a,\"b\""), CELL_EMPTY, CELL_REAL(0.5), CELL_EMPTY});
    table_add_row(
        table, (struct cell[]){CELL_TEXT("z\033"), CELL_TEXT("/lib/日本"), CELL_REAL(12), CELL_INTEGER(-1)});
    table_add_row(table,
                  (struct cell[]){CELL_TEXT("m\xff"), CELL_TEXT("[jit]"), CELL_REAL(0.5), CELL_INTEGER(7)});
    *state = table;
    return 0;
}

static int free_table(void **state)
{
    table_free(*state);
    return 0;
}

static void assert_prints(const struct table_format *format, const struct table *table, size_t row_count,
                          const char *expected)
{
    g_autofree char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    format->print(out, table, row_count);
    fclose(out);
    assert_string_equal(text, expected);
}

static void assert_order(const struct table *table, const char *initials)
{
    for (guint i = 0; i < table->rows->len; i++)
        assert_int_equal(((const struct cell *)table->rows->pdata[i])[0].text[0], initials[i]);
}

static void sorting_is_stable_and_puts_empty_cells_last(void **state)
{
    table_sort(*state, 3);
    assert_order(*state, "mz-");
    table_sort(*state, 2);
    assert_order(*state, "zm-");
    table_sort(*state, 0);
    assert_order(*state, "-mz");
}

static void text_aligns_wide_characters_and_counts_what_is_left_out(void **state)
{
    assert_prints(&text_format, *state, 2,
                  "binary  time_s  count  name\n"
                  "-        0.500      -  -a,\"b\"\n"
                  "日本    12.000     -1  z\\x1b\n"
                  "\n1 more row left out; --limit 0 shows all.\n");
}

static void csv_quotes_and_disarms_text_but_not_numbers(void **state)
{
    assert_prints(&csv_format, *state, 2,
                  "name,binary,time_s,count\n"
                  "\"'-a,\"\"b\"\"\",,0.500000000,\n"
                  "z\\x1b,/lib/日本,12.000000000,-1\n");
}

static void json_is_ascii_whatever_the_names(void **state)
{
    assert_prints(&json_format, *state, 0, "[\n]\n");
    table_sort(*state, 3);
    assert_prints(
        &json_format, *state, 1,
        "[\n{\"name\": \"m\\ufffd\", \"binary\": \"[jit]\", \"time_s\": 0.500000000, \"count\": 7}\n]\n");
}

static void people_get_headings_and_programs_every_column(G_GNUC_UNUSED void **state)
{
    g_setenv("TZ", "XST-2", TRUE);
    struct table *table = table_new(NULL, 0);
    table_add_column(table, (struct column){"time", COLUMN_DATE}, "time");
    table_add_column(table, (struct column){"reads", COLUMN_INTEGER}, NULL);
    table_add_column(table, (struct column){"usr_pct", COLUMN_REAL}, "%user");
    table_add_column(table, (struct column){"unknown", COLUMN_REAL}, "unknown");
    table_add_row(table,
                  (struct cell[]){CELL_INTEGER(86400250000000), CELL_INTEGER(3), CELL_REAL(1.5), CELL_EMPTY});
    table_hide_empty_columns(table, 0);
    assert_prints(&text_format, table, 1, "        time  %user\n02:00:00.250   1.50\n");
    assert_prints(&csv_format, table, 1, "time,reads,usr_pct,unknown\n1970-01-02T00:00:00.250Z,3,1.500,\n");
    table_free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(people_get_headings_and_programs_every_column),
        cmocka_unit_test_setup_teardown(sorting_is_stable_and_puts_empty_cells_last, make_table, free_table),
        cmocka_unit_test_setup_teardown(text_aligns_wide_characters_and_counts_what_is_left_out, make_table,
                                        free_table),
        cmocka_unit_test_setup_teardown(csv_quotes_and_disarms_text_but_not_numbers, make_table, free_table),
        cmocka_unit_test_setup_teardown(json_is_ascii_whatever_the_names, make_table, free_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
