#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "tools/html/encode.h"

enum {
    LONGEST_TEXT = 2000 /* in characters; templates make names of many thousands */
};

/* Each value ends in a comma, which the bracket that closes its list replaces. */
static void close_with(GString *out, char bracket)
{
    if (out->str[out->len - 1] == ',')
        g_string_truncate(out, out->len - 1);
    g_string_append_c(out, bracket);
    g_string_append_c(out, ',');
}

static void put_key(GString *out, const char *key)
{
    if (key)
        g_string_append_printf(out, "\"%s\":", key);
}

static void open_with(GString *out, const char *key, char bracket)
{
    put_key(out, key);
    g_string_append_c(out, bracket);
}

static void put_number(GString *out, const char *key, double value)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    put_key(out, key);
    g_string_append(out, isfinite(value) ? g_ascii_dtostr(digits, sizeof digits, value) : "null");
    g_string_append_c(out, ',');
}

/* Without a '<', nothing can end the element that holds the JSON. */
static void put_text(GString *out, const char *key, const char *text)
{
    g_autofree char *printable = text_printable(text ? text : "");
    open_with(out, key, '"');
    const char *at = printable;
    for (int i = 0; *at && i < LONGEST_TEXT; i++, at = g_utf8_next_char(at)) {
        if (*at == '"' || *at == '\\' || *at == '<')
            g_string_append_printf(out, "\\u%04x", *at);
        else
            g_string_append_unichar(out, g_utf8_get_char(at));
    }
    g_string_append(out, *at ? "…\"," : "\",");
}

static void put_labels(GString *out, const struct labels *labels, const GArray *keys)
{
    g_autoptr(GPtrArray) binaries = g_ptr_array_new();
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    open_with(out, "labels", '[');
    for (guint i = 0; i < keys->len; i++) {
        const struct label *label = labels_at(labels, g_array_index(keys, uint32_t, i));
        if (!g_hash_table_contains(places, label->binary)) {
            g_hash_table_insert(places, (char *)label->binary, GUINT_TO_POINTER(binaries->len));
            g_ptr_array_add(binaries, (char *)label->binary);
        }
        open_with(out, NULL, '[');
        put_text(out, NULL, label->name);
        put_number(out, NULL, GPOINTER_TO_UINT(g_hash_table_lookup(places, label->binary)));
        put_number(out, NULL, label->category);
        if (label->process)
            put_text(out, NULL, label->process);
        else if (label->kind != CALL_PLAIN)
            put_number(out, NULL, label->kind);
        close_with(out, ']');
    }
    close_with(out, ']');
    open_with(out, "binaries", '[');
    for (guint i = 0; i < binaries->len; i++)
        put_text(out, NULL, binaries->pdata[i]);
    close_with(out, ']');
}

static void put_row(GString *out, const struct page_row *row)
{
    const struct trace_location *location = row->location;
    open_with(out, NULL, '{');
    put_text(out, "host", row->host);
    if (row->cpu != TRACE_ABSENT)
        put_number(out, "cpu", row->cpu);
    if (location) {
        put_number(out, "location", location->index);
        put_text(out, "name", location->name);
        put_number(out, "group", location->group_id);
        put_text(out, "process", location->group_name);
    }
    if (location && location->rank != TRACE_ABSENT)
        put_number(out, "rank", location->rank);
    close_with(out, '}');
}

/* Members are written once, since a thousand threads may each have a series of the same. */
static void put_series(GString *out, const GPtrArray *all)
{
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    open_with(out, "series", '[');
    for (guint i = 0; i < all->len; i++) {
        const struct page_series *series = all->pdata[i];
        g_autofree char *member =
            g_strdup_printf("%d %d %s %s", series->counts, series->scope != NULL, series->unit, series->name);
        if (!g_hash_table_contains(places, member)) {
            g_hash_table_insert(places, g_strdup(member), GUINT_TO_POINTER(members->len));
            g_ptr_array_add(members, all->pdata[i]);
        }
        open_with(out, NULL, '[');
        put_number(out, NULL, GPOINTER_TO_UINT(g_hash_table_lookup(places, member)));
        if (series->scope || !series->location->holds_threads) {
            put_text(out, NULL, series->scope ? series->scope : series->location->name);
            put_text(out, NULL, series->location->host);
        } else {
            put_number(out, NULL, series->location->index);
        }
        /* A series without two readings at different times has nothing in its lane. */
        if (series->lane->length == 0 && !isnan(series->first_value)) {
            open_with(out, NULL, '[');
            put_number(out, NULL, (double)series->first_time);
            put_number(out, NULL, series->first_value);
            close_with(out, ']');
        }
        close_with(out, ']');
    }
    close_with(out, ']');
    open_with(out, "members", '[');
    for (guint i = 0; i < members->len; i++) {
        const struct page_series *series = members->pdata[i];
        open_with(out, NULL, '{');
        put_text(out, "name", series->name);
        put_text(out, "description", series->description);
        put_text(out, "unit", series->unit);
        put_number(out, "counts", series->counts);
        put_number(out, "isPolled", series->scope != NULL);
        close_with(out, '}');
    }
    close_with(out, ']');
}

static void put_advice(GString *out, const struct table *advice)
{
    put_text(out, "adviceCaption", advice->caption);
    open_with(out, "advice", '[');
    for (guint row = 0; row < advice->rows->len; row++) {
        const struct cell *cells = advice->rows->pdata[row];
        open_with(out, NULL, '{');
        for (size_t i = 0; i < advice->column_count; i++) {
            const struct column *column = &advice->columns[i];
            if (cells[i].filled && column_is_text(column))
                put_text(out, column->name, cells[i].text);
            else if (cells[i].filled && (column->type == COLUMN_SECONDS || column->type == COLUMN_PERCENT))
                put_number(out, column->name, cells[i].real);
        }
        close_with(out, '}');
    }
    close_with(out, ']');
}

static void put_recording(GString *out, const struct model *model)
{
    const struct trace *trace = model->trace;
    put_text(out, "version", VERSION);
    put_text(out, "command", trace->description);
    put_number(out, "date", (double)trace->date_ns);
    put_number(out, "length", (double)trace->length_ns);
    put_number(out, "from", (double)model->range.from);
    put_number(out, "to", (double)MIN(model->range.to, trace->length_ns));
    const struct trace_selection *selection = reader_selection(model->reader);
    put_number(out, "isSelection",
               selection && (trace_selection_picks_threads(selection) || selection->lists[SELECT_HOST]));
    put_number(out, "unmatched", (double)model->unmatched_messages);
    put_number(out, "lacksWaitKinds", trace->lacks_wait_kinds);
    put_text(out, "event", model->event);
    open_with(out, "warnings", '[');
    for (guint i = 0; i < trace->warnings->len; i++) {
        g_autofree char *line = g_strdelimit(g_strdup(trace->warnings->pdata[i]), "\n", ' ');
        put_text(out, NULL, line);
    }
    close_with(out, ']');
}

void encode_facts(GString *out, const struct model *model, const struct call_tree *tree,
                  const struct used_labels *used, const struct table *advice)
{
    open_with(out, NULL, '{');
    put_recording(out, model);
    put_number(out, "rareBelow", (double)tree->rare_below);
    put_advice(out, advice);
    put_labels(out, model->labels, used->keys);
    open_with(out, "rows", '[');
    for (guint i = 0; i < model->rows->len; i++)
        put_row(out, model->rows->pdata[i]);
    close_with(out, ']');
    put_series(out, model->series);
    out->str[out->len - 1] = '}';
}
