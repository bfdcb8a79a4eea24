#include "output/formats.h"

#include <inttypes.h>

const struct table_format *const table_formats[] = {&text_format, &csv_format, &json_format, NULL};

void format_print_number(FILE *out, const struct column *column, const struct cell *cell)
{
    if (column->type == COLUMN_INTEGER)
        fprintf(out, "%" PRId64, cell->integer);
    else
        fprintf(out, "%.*f", column->type == COLUMN_SECONDS ? 9 : 3, cell->real);
}
