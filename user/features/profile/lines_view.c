/* The views `lines` and `addresses`: where in each function the samples fell. */
#include <inttypes.h>

#include "features/profile/source_files.h"
#include "report/code_sums.h"

enum {
    FUNCTION,
    COSTS,
    FILE_NAME = COSTS + COST_COLUMNS,
    LINE,
    BINARY,
    FIRST_OPTIONAL, /* the address, and the source */
    COLUMN_COUNT = FIRST_OPTIONAL + 2 + EVENT_COLUMNS,
};

static bool key_of_address(const struct profile *profile, const struct trace_context *context,
                           struct code_key *key)
{
    key->wide = context->offset;
    return code_key_of_function(profile, context, key) &&
           profile->costs[trace_context_index(profile->trace, context)].samples;
}

static struct table *new_table(const struct profile *profile, bool by_address, bool shows_source)
{
    struct table *table = table_new(&(struct column){"function", COLUMN_TEXT}, 1);
    cost_add_columns(table);
    table_add_column(table, (struct column){"file", COLUMN_PATH}, "file");
    table_add_column(table, (struct column){"line", COLUMN_INTEGER}, "line");
    table_add_column(table, (struct column){"binary", COLUMN_PATH},
                     shows_source && !by_address ? NULL : "binary");
    if (by_address) {
        table_add_column(table, (struct column){"address", COLUMN_TEXT}, "address");
        table_hide_column(table, COSTS + COST_TOTAL_S);
        table_hide_column(table, COSTS + COST_TOTAL_PCT);
    }
    if (shows_source)
        table_add_column(table, (struct column){"source", COLUMN_TEXT}, "source");
    cost_add_event_columns(table, profile);
    return table;
}

static struct table *tabulate(const struct profile *profile, const struct view_options *options,
                              bool by_address)
{
    struct table *table = new_table(profile, by_address, options->source_dirs);
    struct source_files *files = source_files_new(options->source_dirs);
    g_autoptr(GArray) sums = code_sums_by(profile, by_address ? key_of_address : code_key_of_line);
    bool has_lines = false;
    for (guint i = 0; i < sums->len; i++) {
        struct code_sum sum = g_array_index(sums, struct code_sum, i);
        const struct trace_context *context = sum.example;
        const struct trace_source *source = context->source;
        struct cell cells[COLUMN_COUNT] = {
            [FUNCTION] = CELL_TEXT(context->region->name),
            [FILE_NAME] = text_or_empty(source ? source->file : NULL),
            [LINE] = source && source->line ? CELL_INTEGER(source->line) : CELL_EMPTY,
            [BINARY] = text_or_empty(context->region->binary),
        };
        char address[sizeof "0x0123456789abcdef"];
        g_snprintf(address, sizeof address, "0x%" PRIx64, context->offset);
        if (by_address && context->offset != TRACE_NO_OFFSET)
            cells[FIRST_OPTIONAL] = CELL_TEXT(address);
        const char *text = source ? source_files_line(files, source->file, source->line) : NULL;
        while (text && *text == ' ')
            text++;
        if (text)
            cells[FIRST_OPTIONAL + by_address] = CELL_TEXT(text);
        /* Only leaves have an address. */
        sum.total = by_address ? sum.self : sum.total;
        cost_add_row(table, cells, COSTS, profile, &sum);
        has_lines |= source != NULL;
    }
    source_files_free(files);
    code_warn_of_probed_samples(profile);
    if (!has_lines && !by_address)
        table->caption =
            g_strdup("No line is known: compile with -g, or install the debug files, and record again.");
    table_sort_reversed(table, LINE);
    table_sort(table, FUNCTION);
    table_sort(table, COSTS + COST_TOTAL_PCT);
    table_sort(table, COSTS + COST_SELF_PCT);
    return table;
}

static struct table *list_lines(const struct profile *profile, const struct view_options *options)
{
    return tabulate(profile, options, false);
}

static struct table *list_addresses(const struct profile *profile, const struct view_options *options)
{
    return tabulate(profile, options, true);
}

static struct table *compute_lines(struct reader *reader, const struct view_options *options, GError **error)
{
    return code_view_compute(reader, options, list_lines, error);
}

static struct table *compute_addresses(struct reader *reader, const struct view_options *options,
                                       GError **error)
{
    return code_view_compute(reader, options, list_addresses, error);
}

const struct view lines_view = {
    .name = "lines", .compute = compute_lines, .traits = VIEW_OF_CODE | VIEW_SHOWS_SOURCE};
const struct view addresses_view = {
    .name = "addresses", .compute = compute_addresses, .traits = VIEW_OF_CODE | VIEW_SHOWS_SOURCE};
