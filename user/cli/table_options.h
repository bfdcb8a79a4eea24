/* The options that say how a table is printed, which `report` and `diff` share. */
#pragma once

#include "cli/command.h"
#include "report/output/formats.h"

enum {
    OPTION_FORMAT = OPTION_LONG_ONLY,
    OPTION_SORT,
    OPTION_LIMIT,
    OPTION_AFTER_TABLE,
};

/* clang-format off */
#define TABLE_OPTIONS(formats)                                                                               \
    {OPTION_FORMAT, "format", formats, "How to print it (default: by the ending of -o, or text)."},          \
    {OPTION_SORT, "sort", "COLUMNS", "Order the rows by these columns, each with :asc or :desc if wanted."}, \
    {OPTION_LIMIT, "limit", "N", "Print the top N rows; 0 for all (default: 25 totals as text, otherwise all)."}, \
    {'o', "output", "FILE", "Write to this file instead of standard output; compressed if it ends in .gz."}
/* clang-format on */

struct table_options {
    const struct table_format *format;
    bool has_format;
    const char *sort;
    bool has_limit;
    uint64_t limit;
    const char *output;
};

/* `also` is one more word for --format, which makes `format` NULL; or NULL. */
bool table_options_take(struct table_options *options, int id, const char *value, const char *also,
                        GError **error);

/* How many rows to print; SIZE_MAX for all. `text_rows` replaces the default for people, unless it is 0. */
size_t table_options_limit(const struct table_options *options, size_t text_rows);

/* Sorts, prints and frees it. Returns the exit status, after any message. */
int table_options_print(const struct table_options *options, struct table *table, size_t limit);
