#include "cli/top.h"

#include "base/message.h"
#include "base/units.h"
#include "cli/record.h"
#include "tools/top/monitor.h"

#define INTERVAL_LEAST (50 * NS_PER_MS)
#define INTERVAL_MOST (60 * NS_PER_S)

/* Above those of recording. */
enum {
    OPTION_INTERVAL = 'i',
    OPTION_ITERATIONS = 'n',
    OPTION_VIEW = 10000,
    OPTION_SORT,
    OPTION_LIMIT,
};

enum {
    DEFAULT_ROWS = 15
};

static const struct option_spec own_options[] = {
    {.help = "What to show"},
    {OPTION_VIEW, "view", "functions|threads",
     "the first view (default: functions; both without a terminal)"},
    {OPTION_SORT, "sort", "self|total|time|cpu|wait|switches",
     "the first order (default: self, and cpu for threads)"},
    {OPTION_INTERVAL, "interval", "TIME", "how long each table covers, from 50ms to 60s (default: 1s)"},
    {OPTION_ITERATIONS, "iterations", "N", "end after this many intervals"},
    {OPTION_LIMIT, "limit", "N", "rows of each table without a terminal; 0 for all (default: 15)"},
    {.help = "What to sample, as when recording"},
};

static const char *const recording_options[] = {
    "pid",        "all-cpus",   "cgroup",     "container", "sidecar",
    "duration",   "drop-root",  "as-user",    "event",     "frequency",
    "count",      "call-graph", "stack-size", "no-kernel", "no-process-recording",
    "mmap-pages", "quiet",      "verbose",    NULL};

struct top_arguments {
    struct record_arguments recording;
    struct monitor_config monitor;
};

static const struct option_spec *list_options(void)
{
    static GArray *options;
    if (!options) {
        options = g_array_append_vals(g_array_new(TRUE, TRUE, sizeof(struct option_spec)), own_options,
                                      G_N_ELEMENTS(own_options));
        for (const struct option_spec *spec = record_options(); spec->name || spec->help; spec++)
            if (spec->name && g_strv_contains(recording_options, spec->name))
                g_array_append_vals(options, spec, 1);
    }
    return (const void *)options->data;
}

static bool take_option(void *context, int id, const char *value, GError **error)
{
    struct top_arguments *arguments = context;
    struct monitor_config *config = &arguments->monitor;
    int choice = 0;
    switch (id) {
    case OPTION_VIEW:
        config->has_view = units_parse_choice(value, top_view_names, &choice, error);
        config->page.view = choice;
        return config->has_view;
    case OPTION_SORT:
        if (!units_parse_choice(value, top_order_names, &choice, error))
            return false;
        page_set_order(&config->page, choice);
        return true;
    case OPTION_INTERVAL:
        return units_parse_time(value, &config->interval_ns, error) &&
               ((config->interval_ns >= INTERVAL_LEAST && config->interval_ns <= INTERVAL_MOST) ||
                fail(error, "'%s' is out of range.\nGive 50ms to 60s; a plain number is seconds.", value));
    case OPTION_ITERATIONS:
        return units_parse_count(value, &config->iterations, error);
    case OPTION_LIMIT:
        return units_parse_count(value, &config->rows, error);
    default:
        return record_option_take(&arguments->recording, id, value, error);
    }
}

static bool check_target(const struct record_config *config, GError **error)
{
    return config->command || config->pids->len || config_scope(config) != SCOPE_TREE ||
           fail(error, "top has nothing to watch.%s See '" PROGRAM_NAME " top --help'.",
                record_hint_targets());
}

static int run(int argc, char **argv)
{
    struct top_arguments arguments = {record_arguments_default(),
                                      {.page = PAGE_INIT, .interval_ns = NS_PER_S, .rows = DEFAULT_ROWS}};
    struct record_config *recording = &arguments.recording.config;
    char **command = command_parse(&top_command, argc, argv, take_option, &arguments);
    recording->command = command[0] ? command : NULL;
    recording->command_line = PROGRAM_NAME " top";
    g_autoptr(GError) error = NULL;
    int status = check_target(recording, &error) && record_arguments_complete(&arguments.recording, &error)
                     ? monitor_run(recording, &arguments.monitor)
                     : command_failed(error, EXIT_USAGE);
    record_arguments_clear(&arguments.recording);
    return status;
}

const struct command top_command = {
    .name = "top",
    .usage = "[OPTIONS] [--] COMMAND...\n"
             "[OPTIONS] -p PID[,PID...]\n"
             "[OPTIONS] -a | --cgroup PATH | --container ID | --sidecar",
    .summary = "Show the busiest functions and threads as they run, and write nothing.",
    .options = list_options,
    .options_end_at_operand = true,
    .run = run,
};
