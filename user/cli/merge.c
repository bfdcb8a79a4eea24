#include "cli/merge.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/message.h"
#include "record/output/folder.h"
#include "record/output/output_name.h"
#include "report/output/destination.h"
#include "tools/merge/parallel.h"

enum {
    OPTION_LOCAL = OPTION_LONG_ONLY,
    PRIVATE_MASK = 077
};

static const struct option_spec options[] = {
    {.help = "Options"},
    {'o', "output", "DIR", "The new folder for the merged archive."},
    {OPTION_LOCAL, "local", NULL,
     "Under a launcher: the inputs are on each node's own disk. Run one task per node."},
    {'q', "quiet", NULL, "Print only errors and warnings."},
    {'v', "verbose", NULL, "List every host's correction."},
    {0},
};

struct merge_config {
    const char *output;
    bool is_local;
};

static bool handle_option(void *data, int id, const char *value, G_GNUC_UNUSED GError **error)
{
    struct merge_config *config = data;
    if (id == 'o')
        config->output = value;
    else if (id == OPTION_LOCAL)
        config->is_local = true;
    else
        message_set_verbosity(id == 'q' ? VERBOSITY_QUIET : VERBOSITY_DETAIL);
    return true;
}

static bool merge_alone(const struct inputs *inputs, const char *output)
{
    g_autoptr(GError) error = NULL;
    struct folder folder;
    if (!folder_create(&folder, output, TAKEN_REFUSE, NULL, &error)) {
        message_error(error);
        return false;
    }
    bool merged = merge_run(&(struct merge_request){output, (char *const *)inputs->folders->pdata,
                                                    inputs->folders->len, .absent = inputs->absent});
    (merged ? folder_close : folder_discard)(&folder);
    return merged;
}

static char *check_usage(const struct merge_config *config, char **operands, bool is_team, GError **error)
{
    if (!config->output || !config->output[0])
        fail(error, "merge needs a folder for its result.\nGive -o DIR.");
    else if (!operands[0])
        fail(error,
             "merge needs archives.\nName the folders that the recordings made, or the one that holds them.");
    else if (is_team && (strstr(config->output, "{DATE}") || strstr(config->output, "{HOSTNAME}")))
        fail(error,
             "the tasks would not agree on the name '%s'.\nGive -o a name without {DATE} and {HOSTNAME}.",
             config->output);
    else if (destination_check_folder(config->output, error))
        return output_name_expand(config->output, error);
    return NULL;
}

static int run(int argc, char **argv)
{
    struct merge_config config = {0};
    char **operands = command_parse(&merge_command, argc, argv, handle_option, &config);
    struct launcher_job job;
    bool is_team = job_detect(&job);
    g_autoptr(GError) error = NULL;
    g_autofree char *output = check_usage(&config, operands, is_team, &error);
    if (!output)
        return command_failed(error, EXIT_USAGE);
    umask(PRIVATE_MASK);
    struct inputs inputs;
    inputs_list(&inputs, operands, output);
    bool merged =
        is_team ? merge_in_parallel(&job, &inputs, config.is_local, output) : merge_alone(&inputs, output);
    inputs_clear(&inputs);
    return merged ? EXIT_SUCCESS : EXIT_FAILED;
}

static const struct option_spec *list_options(void)
{
    return options;
}

const struct command merge_command = {
    .name = "merge",
    .usage = "-o DIR [OPTIONS] A B...",
    .summary = "Make one archive of many nodes' archives, with their clocks corrected.",
    .options = list_options,
    .run = run,
};
