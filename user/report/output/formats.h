/* A table as text, CSV or JSON. Its texts are untrusted, and stay inert in each of them. */
#pragma once

#include <stdio.h>

#include "base/table.h"

struct table_format {
    const char *name;
    size_t default_limit; /* of rows */
    /* Prints the first `row_count` rows. The caller checks the stream for errors. */
    void (*print)(FILE *out, const struct table *table, size_t row_count);
};

extern const struct table_format text_format, csv_format, json_format;

/* The default first. Ends with NULL. */
extern const struct table_format *const table_formats[];

/* A filled cell of a numeric column, at the precision meant for programs. */
void format_print_number(FILE *out, const struct column *column, const struct cell *cell);
void format_print_date(FILE *out, const char *quote, const struct cell *cell);

/* Pure ASCII, so that nothing in a name can steer a terminal; without '<', so that it can sit in HTML. */
char *json_quote(const char *text);
