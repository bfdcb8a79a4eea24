/* The table for people. Its first text column moves to the end, where long names disturb nothing. */
#include <inttypes.h>
#include <string.h>

#include "base/date.h"
#include "base/hints.h"
#include "base/text.h"
#include "report/output/formats.h"

enum {
    DEFAULT_ROWS = 25,
    GAP = 2,
    WIDEST_ALIGNED = 60, /* one long name must not push all rows off the screen */
    DEEPEST_INDENT = 200,
    NOTE_INDENT = 4,
    NOTE_WIDTH = 100,
};

static char *render(const struct column *column, const struct cell *cell)
{
    if (!cell->filled)
        return g_strdup("-");
    switch (column->type) {
    case COLUMN_INTEGER:
        return g_strdup_printf("%" PRId64, cell->integer);
    case COLUMN_SECONDS:
        return g_strdup_printf("%.3f", cell->real);
    case COLUMN_REAL:
        return g_strdup_printf("%.2f", cell->real);
    case COLUMN_PERCENT:
        return g_strdup_printf("%.1f", cell->real);
    case COLUMN_DATE:
        return date_local_time(cell->integer);
    case COLUMN_PATH:
        return text_printable(strrchr(cell->text, '/') ? strrchr(cell->text, '/') + 1 : cell->text);
    default:
        return text_printable(cell->text);
    }
}

static int display_width(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
    }
    return width;
}

/* Line 0 is the heading. */
static char *text_at(const struct table *table, size_t line, size_t column)
{
    if (line == 0)
        return g_strdup(table_heading(table, column));
    const struct cell *cells = table->rows->pdata[line - 1];
    if (table->is_listing && !cells[column].filled)
        return g_strdup("");
    return render(&table->columns[column], &cells[column]);
}

static bool is_aligned(const struct table *table, size_t column)
{
    return table_heading(table, column) && column + table->note_count < table->column_count;
}

static void print_note(FILE *out, const char *heading, const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    int margin = fprintf(out, "%*s%s:", NOTE_INDENT, "", heading);
    int used = margin;
    for (char **word = words; *word; word++) {
        int width = 1 + display_width(*word);
        if (used > margin && used + width > NOTE_WIDTH) {
            fprintf(out, "\n%*s", margin, "");
            used = margin;
        }
        fprintf(out, " %s", *word);
        used += width;
    }
    fputc('\n', out);
}

static void print_notes(FILE *out, const struct table *table, size_t line)
{
    const struct cell *cells = table->rows->pdata[line - 1];
    for (size_t i = table->column_count - table->note_count; i < table->column_count; i++) {
        if (!cells[i].filled || !table_heading(table, i))
            continue;
        g_autofree char *text = text_at(table, line, i);
        print_note(out, table_heading(table, i), text);
    }
}

static void print_line(FILE *out, const struct table *table, size_t line, const int *widths, size_t last)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (i == last || !is_aligned(table, i))
            continue;
        g_autofree char *text = text_at(table, line, i);
        int padding = MAX(widths[i] - display_width(text), 0);
        int before = column_is_text(&table->columns[i]) ? 0 : padding;
        fprintf(out, "%*s%s%*s", before, "", text, padding - before + GAP, "");
    }
    g_autofree char *text = text_at(table, line, last);
    int before = column_is_text(&table->columns[last]) ? 0 : MAX(widths[last] - display_width(text), 0);
    if (table->depth_column && line > 0)
        before = (int)MIN(((const struct cell *)table->rows->pdata[line - 1])[table->depth_column].integer,
                          DEEPEST_INDENT);
    fprintf(out, "%*s%s\n", before, "", text);
}

static size_t choose_last_column(const struct table *table)
{
    if (table->last_column && is_aligned(table, table->last_column))
        return table->last_column;
    size_t last = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        if (!is_aligned(table, i))
            continue;
        last = i;
        if (column_is_text(&table->columns[i]))
            break;
    }
    return last;
}

static void print_text(FILE *out, const struct table *table, size_t row_count)
{
    if (table->caption) {
        g_autofree char *caption = text_printable(table->caption);
        fprintf(out, "%s\n%s", caption, row_count ? "\n" : "");
    }
    if (row_count == 0 || table->column_count == 0)
        return;
    size_t last = choose_last_column(table);
    int *widths = g_new0(int, table->column_count);
    for (size_t line = 0; line <= row_count; line++) {
        for (size_t i = 0; i < table->column_count; i++) {
            if (!table_heading(table, i))
                continue;
            g_autofree char *text = text_at(table, line, i);
            widths[i] = MAX(widths[i], MIN(display_width(text), WIDEST_ALIGNED));
        }
    }
    for (size_t line = 0; line <= row_count; line++) {
        if (line > 1 && table->note_count)
            fputc('\n', out);
        print_line(out, table, line, widths, last);
        if (line > 0)
            print_notes(out, table, line);
    }
    g_free(widths);
    size_t left_out = table->rows->len - row_count + table->rows_omitted;
    if (left_out)
        fprintf(out, "\n%zu more %s left out%s.\n", left_out, left_out == 1 ? "row" : "rows",
                hint_applies("--limit 0") ? "; --limit 0 shows all" : "");
}

const struct table_format text_format = {"text", DEFAULT_ROWS, print_text};
