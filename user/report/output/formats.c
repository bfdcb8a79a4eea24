#include "report/output/formats.h"

#include <inttypes.h>

#include "base/date.h"

const struct table_format *const table_formats[] = {&text_format, &csv_format, &json_format, NULL};

void format_print_number(FILE *out, const struct column *column, const struct cell *cell)
{
    if (column->type == COLUMN_INTEGER)
        fprintf(out, "%" PRId64, cell->integer);
    else
        fprintf(out, "%.*f", column->type == COLUMN_SECONDS ? 9 : 3, cell->real);
}

void format_print_date(FILE *out, const char *quote, const struct cell *cell)
{
    g_autofree char *text = date_iso(cell->integer);
    fprintf(out, "%s%s%s", quote, text, quote);
}
