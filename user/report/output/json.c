#include "report/output/formats.h"

char *json_quote(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autofree gunichar2 *units = g_utf8_to_utf16(valid, -1, NULL, NULL, NULL);
    GString *quoted = g_string_new("\"");
    for (const gunichar2 *unit = units; *unit; unit++) {
        if (*unit == '"' || *unit == '\\')
            g_string_append_printf(quoted, "\\%c", *unit);
        else if (*unit < ' ' || *unit > '~' || *unit == '<')
            g_string_append_printf(quoted, "\\u%04x", *unit);
        else
            g_string_append_c(quoted, (char)*unit);
    }
    return g_string_free(g_string_append_c(quoted, '"'), FALSE);
}

static void print_string(FILE *out, const char *text)
{
    g_autofree char *quoted = json_quote(text);
    fputs(quoted, out);
}

static void print_json(FILE *out, const struct table *table, size_t row_count)
{
    fputc('[', out);
    for (size_t row = 0; row < row_count; row++) {
        const struct cell *cells = table->rows->pdata[row];
        fputs(row ? ",\n{" : "\n{", out);
        for (size_t i = 0; i < table->column_count; i++) {
            fprintf(out, "%s\"%s\": ", i ? ", " : "", table->columns[i].name);
            if (!cells[i].filled)
                fputs("null", out);
            else if (column_is_text(&table->columns[i]))
                print_string(out, cells[i].text);
            else if (table->columns[i].type == COLUMN_DATE)
                format_print_date(out, "\"", &cells[i]);
            else
                format_print_number(out, &table->columns[i], &cells[i]);
        }
        fputc('}', out);
    }
    fputs("\n]\n", out);
}

const struct table_format json_format = {"json", SIZE_MAX, print_json};
