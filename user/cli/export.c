#include "cli/export.h"

#include <signal.h>
#include <stdlib.h>

#include "base/message.h"
#include "base/units.h"
#include "cli/scope_options.h"
#include "report/output/destination.h"
#include "tools/export/export.h"

enum {
    OPTION_FORMAT = OPTION_LONG_ONLY,
    OPTION_BY,
    OPTION_SCOPE,
};

static const struct option_spec options[] = {
    {.help = "Output"},
    {OPTION_FORMAT, "format", "chrome|folded|paraver|otf2-regions",
     "For Perfetto, flame graphs, Paraver, or ViTE and Pipit."},
    {'o', "output", "PATH",
     "The file (default: standard output), compressed if it ends in .gz; NAME.prv for paraver; a new folder "
     "for otf2-regions."},
    {OPTION_BY, "by", "process|thread|rank|host", "With folded: begin each stack with a frame of that name."},
    {.help = "Of what"},
    SCOPE_OPTIONS(OPTION_SCOPE),
    {0},
};

static const char *const format_names[] = {"chrome", "folded", "paraver", "otf2-regions", NULL};

static const struct format {
    bool (*write)(const struct export_request *request, GError **error);
    const char *needs_output; /* why, and what to do; NULL where it is one file */
    bool shows_devices;
} formats[] = {
    {export_chrome, NULL, true},
    {export_folded, NULL, true},
    {export_paraver, "a Paraver trace is three files.\nAdd -o NAME.prv.", true},
    {export_regions, "an OTF2 archive is a folder.\nName a new one with -o.", false},
};

struct export_config {
    const struct format *format;
    const char *output;
    enum folded_root root;
    struct report_scope scope;
};

static bool handle_option(void *data, int id, const char *value, GError **error)
{
    static const char *const roots[] = {"process", "thread", "rank", "host", NULL};
    struct export_config *config = data;
    int index = 0;
    if (id >= OPTION_SCOPE)
        return scope_take_option(&config->scope, id - OPTION_SCOPE, value, error);
    if (id == 'o') {
        config->output = value;
        return value[0] || fail(error, "it is empty.\nGive a path.");
    }
    if (!units_parse_choice(value, id == OPTION_BY ? roots : format_names, &index, error))
        return false;
    if (id == OPTION_BY)
        config->root = ROOT_PROCESS + index;
    else
        config->format = &formats[index];
    return true;
}

static bool check_usage(const struct export_config *config, char **operands, GError **error)
{
    if (!operands[0])
        return fail(error, "export needs an archive.\nName the folder that a recording made.");
    if (operands[1])
        return fail(error,
                    "export reads one archive, but '%s' follows '%s'.\n'" PROGRAM_NAME
                    " merge' makes one of many.",
                    operands[1], operands[0]);
    if (!config->format)
        return fail(error,
                    "export needs a format.\nAdd --format with chrome, folded, paraver or otf2-regions.");
    if (config->format->needs_output && (!config->output || g_str_equal(config->output, "-")))
        return fail(error, "cannot write to standard output: %s", config->format->needs_output);
    bool is_folder = config->format->write == export_regions;
    if (config->output &&
        !(is_folder ? destination_check_folder : destination_check_file)(config->output, error))
        return false;
    if (config->root != ROOT_NONE && config->format->write != export_folded)
        return fail(error,
                    "--by is for --format folded; the others have a row for each thread.\nLeave it out.");
    return scope_check(&config->scope, error);
}

static bool export_from(const struct export_config *config, const char *path, GError **error)
{
    struct reader *reader = scope_open(&config->scope, path, error);
    if (!reader)
        return false;
    struct export_rows rows;
    struct export_request request = {reader, &rows, config->scope.range, config->output, config->root};
    bool is_written =
        rows_list(&rows, reader, config->format->shows_devices, error) && scope_check_found(reader, error) &&
        (rows.locations->len || !config->format->needs_output ||
         fail(error, "'%s' has no thread or CPU to draw.\n--format chrome shows metrics and devices too.",
              path)) &&
        config->format->write(&request, error);
    rows_clear(&rows);
    reader_close(reader);
    return is_written;
}

static int run(int argc, char **argv)
{
    struct export_config config = {.scope = WHOLE_SCOPE};
    char **operands = command_parse(&export_command, argc, argv, handle_option, &config);
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;
    signal(SIGXFSZ, SIG_IGN);
    if (!check_usage(&config, operands, &error))
        status = command_failed(error, EXIT_USAGE);
    else if (!export_from(&config, operands[0], &error))
        status = command_failed(error, EXIT_FAILED);
    trace_selection_clear(&config.scope.selection);
    return status;
}

static const struct option_spec *list_options(void)
{
    return options;
}

const struct command export_command = {
    .name = "export",
    .usage = "DIR --format NAME [-o PATH] [OPTIONS]",
    .summary = "Write an archive in the format of another viewer.",
    .options = list_options,
    .run = run,
};
