#include "cli/report.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/message.h"
#include "base/units.h"
#include "cli/experiments.h"
#include "cli/scope_options.h"
#include "cli/table_options.h"
#include "features/profile/feature.h"
#include "report/output/destination.h"
#include "tools/html/html.h"

enum {
    OPTION_VIEW = OPTION_AFTER_TABLE,
    OPTION_BY,
    OPTION_INTERVAL,
    OPTION_WEIGHT,
    OPTION_FUNCTION,
    OPTION_UNFOLD_MPI,
    OPTION_SOURCE_DIR,
    OPTION_SCOPE,
};

enum {
    VIEW_ROW = 1
};

static struct option_spec options[] = {
    {.help = "What to show"},
    [VIEW_ROW] = {OPTION_VIEW, "view", NULL,
                  "The table (default: functions, or that of the recording's --experiment)."},
    {OPTION_BY, "by", "WHAT", "What each row is, in views that have a choice; a wrong word lists them."},
    {OPTION_INTERVAL, "interval", "TIME", "Rows for each interval of this many seconds, in place of totals."},
    {OPTION_WEIGHT, "weight", "EVENT",
     "Weigh samples by time or a recorded counter (default: the sampled event)."},
    {OPTION_FUNCTION, "function", "NAME",
     "Only the functions of this name, which may have * and ?. Repeatable."},
    {OPTION_UNFOLD_MPI, "unfold-mpi", NULL,
     "In functions, show those inside the MPI library, which otherwise count for their MPI call."},
    {OPTION_SOURCE_DIR, "source-dir", "DIR",
     "Show source code from the files below this folder. Repeatable."},
    {.help = "Of what"},
    SCOPE_OPTIONS(OPTION_SCOPE),
    {.help = "Output"},
    TABLE_OPTIONS("text|csv|json|html"),
    {0},
};

struct report_config {
    const struct view *view; /* NULL until one is chosen */
    struct view_options view_options;
    struct report_scope scope;
    struct table_options table; /* without a format for HTML */
};

static bool parse_view(const char *text, const struct view **view, GError **error)
{
    g_autoptr(GPtrArray) names = view_names();
    int index = 0;
    bool known = units_parse_choice(text, (const char *const *)names->pdata, &index, error);
    *view = view_find(names->pdata[index]);
    return known;
}

static void append(GPtrArray **list, const char *value)
{
    if (!*list)
        *list = g_ptr_array_new();
    g_ptr_array_add(*list, (char *)value);
}

static bool handle_option(void *data, int id, const char *value, GError **error)
{
    struct report_config *config = data;
    struct view_options *chosen = &config->view_options;
    switch (id) {
    case OPTION_VIEW:
        return parse_view(value, &config->view, error);
    case OPTION_BY:
        chosen->by = value;
        return true;
    case OPTION_INTERVAL:
        return units_parse_time(value, &chosen->interval_ns, error) &&
               (chosen->interval_ns || fail(error, "it is zero.\nGive a time, such as 1s."));
    case OPTION_WEIGHT:
        chosen->weight = value;
        return true;
    case OPTION_FUNCTION:
        append(&chosen->functions, value);
        return true;
    case OPTION_UNFOLD_MPI:
        chosen->unfolds_mpi = true;
        return true;
    case OPTION_SOURCE_DIR:
        append(&chosen->source_dirs, value);
        return g_file_test(value, G_FILE_TEST_IS_DIR) ||
               fail(error, "'%s' is not a folder.\nName the top of the source tree.", value);
    default:
        return id >= OPTION_SCOPE ? scope_take_option(&config->scope, id - OPTION_SCOPE, value, error)
                                  : table_options_take(&config->table, id, value, "html", error);
    }
}

static bool check_page_usage(const struct report_config *config, GError **error)
{
    const struct view_options *chosen = &config->view_options;
    const char *output = config->table.output;
    if (config->view || chosen->by || chosen->interval_ns || chosen->weight || chosen->functions ||
        chosen->unfolds_mpi || chosen->source_dirs || config->table.sort || config->table.has_limit)
        return fail(error,
                    "--format html makes one page of many views, so it takes no option of a single table.\n"
                    "Keep only --from, --to, --process, --thread, --rank, --host and -o.");
    if ((!output || g_str_equal(output, "-")) && isatty(STDOUT_FILENO))
        return fail(error, "an HTML page is not for the terminal.\nAdd -o report.html.");
    return true;
}

static bool check_usage(struct report_config *config, char **operands, GError **error)
{
    if (!operands[0])
        return fail(error, "report needs an archive.\nName the folder that a recording made.");
    if (operands[1])
        return fail(error,
                    "report reads one archive, but '%s' follows '%s'.\nSee '" PROGRAM_NAME " report --help'.",
                    operands[1], operands[0]);
    if (!scope_check(&config->scope, error))
        return false;
    config->view_options.range = config->scope.range;
    if (!config->table.format)
        return check_page_usage(config, error);
    if (!config->view && config->view_options.source_dirs)
        config->view = &source_view;
    return !config->view || view_complete_options(config->view, &config->view_options, error);
}

static bool choose_default_view(struct report_config *config, const struct reader *reader, GError **error)
{
    struct view_options *chosen = &config->view_options;
    const char *by = NULL;
    const char *name = experiment_view(reader_property(reader, "BPFTRACE_OTF2::EXPERIMENT"), &by);
    /* These ask for a view of sampled code. */
    if (!name || chosen->weight || chosen->functions || chosen->unfolds_mpi)
        config->view = &functions_view;
    else if (parse_view(name, &config->view, NULL) && !chosen->by)
        chosen->by = by;
    return view_complete_options(config->view, &config->view_options, error);
}

static int print_table(struct report_config *config, struct reader *reader)
{
    g_autoptr(GError) error = NULL;
    if (!config->view && !choose_default_view(config, reader, &error))
        return command_failed(error, EXIT_USAGE);
    /* The first rows of a time series are not its top. */
    size_t limit = table_options_limit(&config->table,
                                       config->view_options.interval_ns ? SIZE_MAX : config->view->text_rows);
    config->view_options.row_limit = config->table.sort ? 0 : limit;
    struct table *table = view_compute(config->view, reader, &config->view_options, &error);
    if (table && !scope_check_found(reader, &error))
        g_clear_pointer(&table, table_free);
    return table ? table_options_print(&config->table, table, limit) : command_failed(error, EXIT_FAILED);
}

static int print_page(const struct report_config *config, struct reader *reader)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) page = html_report(reader, &config->view_options, &error);
    FILE *out =
        page && scope_check_found(reader, &error) ? destination_open(config->table.output, &error) : NULL;
    if (!out)
        return command_failed(error, EXIT_FAILED);
    fwrite(page->str, 1, page->len, out);
    return destination_close(out, config->table.output, &error) ? EXIT_SUCCESS
                                                                : command_failed(error, EXIT_FAILED);
}

static int report_on(struct report_config *config, const char *path)
{
    g_autoptr(GError) error = NULL;
    struct reader *reader = scope_open(&config->scope, path, &error);
    if (!reader)
        return command_failed(error, EXIT_FAILED);
    int status = config->table.format ? print_table(config, reader) : print_page(config, reader);
    reader_close(reader);
    return status;
}

static int run_report(int argc, char **argv)
{
    struct report_config config = {.scope = WHOLE_SCOPE, .table.format = &text_format};
    char **operands = command_parse(&report_command, argc, argv, handle_option, &config);
    g_autoptr(GError) error = NULL;
    int status = check_usage(&config, operands, &error) ? report_on(&config, operands[0])
                                                        : command_failed(error, EXIT_USAGE);
    trace_selection_clear(&config.scope.selection);
    g_clear_pointer(&config.view_options.functions, g_ptr_array_unref);
    g_clear_pointer(&config.view_options.source_dirs, g_ptr_array_unref);
    return status;
}

static const struct option_spec *list_options(void)
{
    if (!options[VIEW_ROW].value) {
        g_autoptr(GPtrArray) names = view_names();
        options[VIEW_ROW].value = g_strjoinv("|", (char **)names->pdata);
    }
    return options;
}

const struct command report_command = {
    .name = "report",
    .usage = "DIR [OPTIONS]",
    .summary = "Show where the time of a recording went.",
    .options = list_options,
    .run = run_report,
};
