#include "cli/table_options.h"

#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "report/output/destination.h"
#include "report/output/table_order.h"

static bool parse_format(const char *text, const char *also, const struct table_format **format,
                         GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    for (size_t i = 0; table_formats[i]; i++)
        g_ptr_array_add(names, (char *)table_formats[i]->name);
    g_ptr_array_add(names, (char *)also);
    int index = 0;
    bool known = units_parse_choice(text, (const char *const *)names->pdata, &index, error);
    *format = table_formats[index];
    return known;
}

static const struct table_format *format_of_file(const char *path, const char *also)
{
    g_autofree char *name =
        g_strndup(path, strlen(path) - (text_has_ending(path, GZIP_ENDING) ? strlen(GZIP_ENDING) : 0));
    const char *dot = strrchr(name, '.');
    const char *ending = text_has_ending(name, ".htm") ? "html" : dot ? dot + 1 : "";
    for (size_t i = 0; table_formats[i]; i++)
        if (g_ascii_strcasecmp(ending, table_formats[i]->name) == 0)
            return table_formats[i];
    return also && g_ascii_strcasecmp(ending, also) == 0 ? NULL : &text_format;
}

static void add_sort_columns(struct table_options *options, const char *columns)
{
    g_autofree char *all = options->sort ? g_strjoin(",", options->sort, columns, NULL) : g_strdup(columns);
    options->sort = g_intern_string(all);
}

bool table_options_take(struct table_options *options, int id, const char *value, const char *also,
                        GError **error)
{
    switch (id) {
    case OPTION_FORMAT:
        options->has_format = true;
        return parse_format(value, also, &options->format, error);
    case OPTION_LIMIT:
        options->has_limit = true;
        return units_parse_count(value, &options->limit, error);
    case OPTION_SORT:
        add_sort_columns(options, value);
        return true;
    default:
        options->output = value;
        if (!options->has_format)
            options->format = format_of_file(value, also);
        return destination_check_file(value, error);
    }
}

size_t table_options_limit(const struct table_options *options, size_t text_rows)
{
    if (options->has_limit)
        return options->limit ? options->limit : SIZE_MAX;
    return text_rows && options->format == &text_format ? text_rows : options->format->default_limit;
}

static int sort_and_print(const struct table_options *options, struct table *table, size_t limit)
{
    g_autoptr(GError) error = NULL;
    if (options->sort && !table_order(table, options->sort, &error))
        return command_failed(error, EXIT_USAGE);
    FILE *out = destination_open(options->output, &error);
    if (!out)
        return command_failed(error, EXIT_FAILED);
    options->format->print(out, table, MIN(limit, table->rows->len));
    return destination_close(out, options->output, &error) ? EXIT_SUCCESS
                                                           : command_failed(error, EXIT_FAILED);
}

int table_options_print(const struct table_options *options, struct table *table, size_t limit)
{
    int status = sort_and_print(options, table, limit);
    table_free(table);
    return status;
}
