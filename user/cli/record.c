/* Recording: from the command line to a checked configuration. */
#include "cli/record.h"

#include <string.h>

#include "base/hints.h"
#include "base/message.h"
#include "base/secrets.h"
#include "base/text.h"
#include "cli/experiments.h"
#include "cli/for_user.h"
#include "cli/spelling.h"
#include "features/calls/syscall_table.h"
#include "record/cluster/rank.h"
#include "record/option_group.h"
#include "record/preflight.h"

enum {
    CLOCK_PERIOD_LEAST_NS = 10000
};

const char *record_hint_targets(void)
{
    if (!preflight_permits_bpf())
        hints_note_lack_of_bpf();
    return HINT("\nGive ", "a command", "-p PID", "--cgroup PATH", "--container ID", "--sidecar", "-a");
}

static bool check_target(const struct record_config *config, GError **error)
{
    if (!config->command && config->pids->len == 0 && config_scope(config) == SCOPE_TREE)
        return fail(error, "nothing to record.%s See '" PROGRAM_NAME " --help'.", record_hint_targets());
    if ((config->cgroup != NULL) + (config->container != NULL) + config->sidecar > 1 ||
        (config->sidecar && config->all_cpus))
        return fail(error, "more than one of --cgroup, --container, --sidecar and -a is given.\nChoose one.");
    if (config->keep && !config->rotate_ns && !config->size.window_ns)
        return fail(error, "--keep counts the archives of --rotate, which is not given.\nAdd --rotate TIME.");
    if (config->command && config->pids->len &&
        g_ascii_string_to_unsigned(config->command[0], 10, 1, TID_LIMIT, NULL, NULL))
        return fail(error, "'%s' would be run as a command.\nSeparate PIDs with commas.", config->command[0]);
    if (!config->command && (config->drop_root || config->user))
        return fail(error, "-u and -U choose a command's user, and there is no command.\nLeave them out.");
    return true;
}

static bool complete_sampling(struct record_arguments *arguments, GError **error)
{
    struct sampling_config *sampling = &arguments->config.sampling;
    if (sampling->frequency && sampling->period)
        return fail(error, "-F and -c both set the sampling rate.\nGive one of them.");
    if (!event_parse(arguments->event ? arguments->event : DEFAULT_EVENT, &sampling->event, error))
        return false;
    if (sampling->event.attr.type == PERF_TYPE_TRACEPOINT) {
        if (sampling->frequency || arguments->no_kernel)
            return fail(error, "a tracepoint is sampled by count, and in the kernel.\nLeave out %s.",
                        !sampling->frequency   ? "--no-kernel"
                        : arguments->no_kernel ? "--no-kernel and -F; -c N takes every Nth hit"
                                               : "-F; -c N takes every Nth hit");
        sampling->period = MAX(sampling->period, 1);
        hints_note_option("-c", NULL);
    }
    /* The kernel would lengthen it without a word. */
    if (event_counts_time(&sampling->event) && sampling->period && sampling->period < CLOCK_PERIOD_LEAST_NS)
        return fail(error,
                    "-c counts nanoseconds for '%s', and the kernel's least is %d.\nRaise -c, or use -F.",
                    sampling->event.name, CLOCK_PERIOD_LEAST_NS);
    if (!sampling->period && !sampling->frequency)
        sampling->frequency = DEFAULT_FREQUENCY;
    sampling->event.attr.exclude_kernel |= arguments->no_kernel;
    if (sampling->event.attr.exclude_kernel && sampling->event.attr.exclude_user)
        return fail(error,
                    "'%s' occurs only in the kernel, which --no-kernel leaves out.\nDrop one of the two.",
                    sampling->event.name);
    return true;
}

bool record_arguments_complete(struct record_arguments *arguments, GError **error)
{
    message_set_verbosity(arguments->verbose ? VERBOSITY_NORMAL + MIN(arguments->verbose, 2)
                          : arguments->quiet ? VERBOSITY_QUIET
                                             : VERBOSITY_NORMAL);
    /* An experiment stands for further options. */
    return for_user_check_options(arguments, error) && check_target(&arguments->config, error) &&
           experiment_apply(arguments, error) && for_user_check_options(arguments, error) &&
           complete_sampling(arguments, error) && option_groups_complete(&arguments->config, error) &&
           for_user_check_sources(&arguments->config, error);
}

void record_arguments_clear(struct record_arguments *arguments)
{
    g_array_unref(arguments->config.pids);
    g_free(arguments->config.container);
    event_clear(&arguments->config.sampling.event);
    option_groups_clear(&arguments->config);
}

/* Up to `end`, or all for NULL. */
static char *join_arguments(char **argv, char **end)
{
    GString *line = g_string_new(PROGRAM_NAME);
    for (char **argument = argv + 1; *argument && argument != end; argument++) {
        g_autofree char *word = text_shell_word(*argument);
        g_string_append_printf(line, " %s", word);
    }
    return g_string_free(line, FALSE);
}

/* A tracepoint is sampled by count, as if -c were given. */
static void note_event(const char *event)
{
    const char *colon = strchr(event, ':');
    if (colon && g_ascii_islower(event[0]) && colon[strspn(colon, ":ukpUKP")])
        hints_note_option("-c", NULL);
}

static void note_option(int id, const char *value)
{
    command_note_option(&record_command, id, value);
    if (id == 'e')
        note_event(value);
    else if (option_groups_find(&id) == experiment_feature.options)
        experiment_note_options(value);
}

void record_note_options(const char *command_line)
{
    g_auto(GStrv) argv = NULL;
    if (g_shell_parse_argv(command_line, NULL, &argv, NULL))
        command_scan(&record_command, argv, note_option);
}

struct parsing {
    struct record_arguments *arguments;
    const char *syscalls; /* the value of -s, if that is the last option */
};

static bool take_option(void *context, int id, const char *value, GError **error)
{
    struct parsing *parsing = context;
    parsing->syscalls = id == 's' ? value : NULL;
    return record_option_take(parsing->arguments, id, value, error);
}

/* Many system calls are also programs: "-s read write -o trace ./app" must not run write. */
static bool check_command_is_meant(const char *syscalls, char **command, GError **error)
{
    if (!syscalls || !command[0] || g_str_equal(command[-1], "--") ||
        g_ascii_strcasecmp(syscalls, "all") == 0)
        return true;
    bool has_our_option = false;
    for (char **word = command; *word; word++)
        has_our_option |= spelling_is_option(&record_command, *word);
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    if (!has_our_option || !syscall_select(command[0], functions, NULL))
        return true;
    return fail(error,
                "'%s' would be run as a command, but is also a system call.\n"
                "Write -s %s,%s to record it, or put -- before it to run it.",
                command[0], syscalls, command[0]);
}

static int run(int argc, char **argv)
{
    g_autofree char *typed = join_arguments(argv, NULL);
    g_autofree char *command_line = secrets_mask(typed);
    struct record_arguments arguments = record_arguments_default();
    g_autofree char *name = g_uuid_string_random();
    arguments.config.command_line = command_line;
    arguments.config.recorder_name = name;
    struct parsing parsing = {&arguments, NULL};
    char **command = command_parse(&record_command, argc, argv, take_option, &parsing);
    arguments.config.command = command[0] ? command : NULL;

    g_autoptr(GError) error = NULL;
    g_autofree char *options = join_arguments(argv, command);
    int status = check_command_is_meant(parsing.syscalls, command, &error) &&
                         record_arguments_complete(&arguments, &error)
                     ? rank_record(&arguments.config, options)
                     : command_failed(error, EXIT_USAGE);
    record_arguments_clear(&arguments);
    return status;
}

const struct command record_command = {
    .usage = "[OPTIONS] [--] COMMAND...\n"
             "[OPTIONS] -p PID[,PID...]\n"
             "[OPTIONS] -a [-- COMMAND...]\n"
             "[OPTIONS] --cgroup PATH\n"
             "[OPTIONS] --container ID\n"
             "[OPTIONS] --sidecar",
    .summary =
        "Record call stacks, scheduling, calls and metrics from unmodified programs into an OTF2 archive.",
    .options = record_options,
    .options_end_at_operand = true,
    .run = run,
};
