#include <string.h>

#include "base/text.h"
#include "report/output/formats.h"

static void print_text(FILE *out, const char *text)
{
    g_autoptr(GString) field = g_string_new(NULL);
    g_autofree char *printable = text_printable(text);
    /* A spreadsheet would run these as formulas, quoted or not. */
    char first = printable[strspn(printable, " ")];
    if (first && strchr("=+-@", first))
        g_string_append_c(field, '\'');
    g_string_append(field, printable);
    g_string_replace(field, "\"", "\"\"", 0);
    const char *quote = strpbrk(field->str, "\",;") ? "\"" : "";
    fprintf(out, "%s%s%s", quote, field->str, quote);
}

static void print_csv(FILE *out, const struct table *table, size_t row_count)
{
    for (size_t i = 0; i < table->column_count; i++)
        fprintf(out, "%s%s", i ? "," : "", table->columns[i].name);
    fputc('\n', out);
    for (size_t row = 0; row < row_count; row++) {
        const struct cell *cells = table->rows->pdata[row];
        for (size_t i = 0; i < table->column_count; i++) {
            if (i > 0)
                fputc(',', out);
            if (cells[i].filled && column_is_text(&table->columns[i]))
                print_text(out, cells[i].text);
            else if (cells[i].filled && table->columns[i].type == COLUMN_DATE)
                format_print_date(out, "", &cells[i]);
            else if (cells[i].filled)
                format_print_number(out, &table->columns[i], &cells[i]);
        }
        fputc('\n', out);
    }
}

const struct table_format csv_format = {"csv", SIZE_MAX, print_csv};
