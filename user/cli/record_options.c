#include "cli/record_options.h"

#include <stdlib.h>

#include "base/hints.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/for_user.h"
#include "cli/generate.h"
#include "features/mpi/functions.h"
#include "record/containers.h"
#include "record/option_group.h"
#include "report/output/destination.h"

#define STACK_BYTES_DEFAULT (64 * KIB)

enum {
    PIDS_MAX = 4096
};

enum {
    OPTION_CGROUP = OPTION_LONG_ONLY,
    OPTION_CONTAINER,
    OPTION_SIDECAR,
    OPTION_ROTATE,
    OPTION_KEEP,
    OPTION_DELAY,
    OPTION_JOURNAL_DIR,
    OPTION_DWARF,
    OPTION_CALL_GRAPH,
    OPTION_STACK_SIZE,
    OPTION_STACK_CHANGES,
    OPTION_SAMPLING,
    OPTION_NO_SAMPLING,
    OPTION_KERNEL,
    OPTION_NO_KERNEL,
    OPTION_SCHEDULING,
    OPTION_NO_SCHEDULING,
    OPTION_LIST_EVENTS,
    OPTION_LIST_TRACEPOINTS,
    OPTION_LIST_CLOCKS,
    OPTION_VERSION,
    OPTION_NO_CALL_GRAPH,
    OPTION_MANUAL,
    OPTION_COMPLETION,
    OPTION_MPI_FUNCTIONS,
    OPTION_MARKDOWN,
};

static const struct option_spec first_options[] = {
    {.help = "What to record"},
    {'p', "pid", "PID[,PID...]", "running processes, with their threads and descendants, until they exit"},
    {'a', "all-cpus", NULL, "the whole system; with a command or -p, until that exits"},
    {'A', "all-cpus-sampling", NULL, "the same as -a --instruction-sampling"},
    {OPTION_CGROUP, "cgroup", "PATH", "a cgroup v2 subtree; with a command or -p, until that exits"},
    {OPTION_CONTAINER, "container", "ID", "one container, by its id or the start of it, across restarts"},
    {OPTION_SIDECAR, "sidecar", NULL, "every other process in our PID namespace"},
    {'d', "duration", "TIME", "stop recording after this many seconds (or 500ms, 2m); a command runs on"},
    {OPTION_DELAY, "delay", "TIME", "start recording only after this long"},
    {'u', "drop-root", NULL, "run the command as the user who called sudo"},
    {'U', "as-user", "USER", "run the command as this user"},

    {.help = "Samples and scheduling"},
    {'e', "event", "EVENT", "the perf event that drives sampling (default: " DEFAULT_EVENT ")"},
    {'F', "frequency", "HZ", "samples per second on each CPU (default: 997)"},
    {'c', "count", "N", "one sample every N events instead"},
    {OPTION_CALL_GRAPH, "call-graph", "[=dwarf|fp|none]",
     "how user stacks are found: by unwind tables (the default), by frame pointers, or not at all"},
    {'g', "call-stacks", NULL, "record call stacks, which is the default"},
    {OPTION_NO_CALL_GRAPH, "no-call-graph", NULL, NULL},
    {OPTION_STACK_SIZE, "stack-size", "SIZE",
     "most stack bytes copied with a sample (default: 64K; at most 512K)"},
    {OPTION_STACK_CHANGES, "stack-changes", NULL,
     "send only the stack bytes that changed since the CPU's last sample"},
    {OPTION_NO_KERNEL, "no-kernel", NULL, "take no samples in the kernel; --kernel is the default"},
    {OPTION_KERNEL, "kernel", NULL, NULL},
    {OPTION_NO_SAMPLING, "no-instruction-sampling", NULL,
     "take no samples; --instruction-sampling is the default"},
    {OPTION_SAMPLING, "instruction-sampling", NULL, NULL},
    {OPTION_NO_SCHEDULING, "no-process-recording", NULL,
     "record no scheduling; --process-recording is the default"},
    {OPTION_SCHEDULING, "process-recording", NULL, NULL},
};

static const struct option_spec last_options[] = {
    {.help = "Output"},
    {'o', "output-trace", "DIR",
     "a new folder; may hold {DATE}, {HOSTNAME} and {ENV=NAME} (default: $LO2S_OUTPUT_TRACE, or " PROGRAM_NAME
     "_{DATE})"},
    {OPTION_ROTATE, "rotate", "TIME",
     "write one archive for each interval of this length, into folders below -o"},
    {OPTION_KEEP, "keep", "N", "with --rotate, remove all but the newest N archives"},
    {OPTION_JOURNAL_DIR, "journal-dir", "DIR",
     "keep the journal in this folder while recording, such as on a node's own disk"},
    {OPTION_DWARF, "dwarf", "none|local|full",
     "debug information for lines and inlined functions: none, this machine's (the default), or also "
     "debuginfod's"},
    {'k', "clockid", "CLOCK", "the archive's clock (default: monotonic)"},
    {'m', "mmap-pages", "SIZE",
     "pages, or a size such as 16M, in each of a CPU's rings (default: 4M, less past 32 CPUs)"},
    {'q', "quiet", NULL, "print only errors and warnings"},
    {'v', "verbose", NULL, "print more; twice for libbpf's log"},

    {.help = "Information"},
    {OPTION_LIST_EVENTS, "list-events", NULL, "the events for -e and -E"},
    {OPTION_LIST_TRACEPOINTS, "list-tracepoints", NULL, "the tracepoints for -t and -e"},
    {OPTION_LIST_CLOCKS, "list-clockids", NULL, "the clocks for -k"},
    {OPTION_VERSION, "version", NULL, "the version"},
    {OPTION_MANUAL, "generate-manual", NULL, NULL},
    {OPTION_COMPLETION, "generate-completion", NULL, NULL},
    {OPTION_MARKDOWN, "generate-markdown", NULL, NULL},
    {OPTION_MPI_FUNCTIONS, "generate-mpi-functions", NULL, NULL},
    {0},
};

const struct option_spec *record_options(void)
{
    static GArray *options;
    if (!options) {
        options = g_array_new(FALSE, FALSE, sizeof(struct option_spec));
        g_array_append_vals(options, first_options, G_N_ELEMENTS(first_options));
        option_groups_list(options);
        g_array_append_vals(options, last_options, G_N_ELEMENTS(last_options));
    }
    return (const void *)options->data;
}

static const char *const clock_names[] = {"monotonic", "boottime", "realtime", "tai", NULL};
static const clockid_t clock_ids[] = {CLOCK_MONOTONIC, CLOCK_BOOTTIME, CLOCK_REALTIME, CLOCK_TAI};
static const char *const call_graph_names[] = {
    [CALL_GRAPH_DWARF] = "dwarf", [CALL_GRAPH_FP] = "fp", [CALL_GRAPH_NONE] = "none", NULL};
static const char *const dwarf_names[] = {
    [DWARF_NONE] = "none", [DWARF_LOCAL] = "local", [DWARF_FULL] = "full", NULL};

static bool parse_pids(const char *text, GArray *pids, GError **error)
{
    g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);
    guint count_before = pids->len;
    for (char **word = words; *word; word++) {
        uint64_t pid = 0;
        if (**word && !g_ascii_string_to_unsigned(*word, 10, 1, TID_LIMIT, &pid, NULL))
            return fail(error,
                        "'%s' is not a PID.\nGive numbers, such as -p 4711,4712 or -p \"$(pgrep NAME)\".",
                        *word);
        if (pid)
            g_array_append_val(pids, (uint32_t){(uint32_t)pid});
    }
    if (pids->len > PIDS_MAX)
        return fail(error, "more than %d processes are named.%s", PIDS_MAX,
                    HINT("\n", "name their parent", "use --cgroup"));
    return pids->len > count_before || fail(error, "no PID is given.\nCheck that the process is running.");
}

static bool parse_clock(const char *text, struct record_config *config, GError **error)
{
    g_autofree char *name = g_strdelimit(g_strstrip(g_ascii_strdown(text, -1)), "_", '-');
    const char *bare = g_str_has_prefix(name, "clock-") ? name + strlen("clock-") : name;
    if (g_str_equal(bare, "monotonic-raw") || g_str_equal(bare, "pebs"))
        return fail(error,
                    "BPF has no '%s' clock.\nUse -k monotonic, which differs only by NTP's rate correction.",
                    bare);
    int index = 0;
    if (!units_parse_choice(bare, clock_names, &index, error))
        return false;
    config->clock = clock_ids[index];
    config->clock_name = clock_names[index];
    return true;
}

static bool within(uint64_t value, uint64_t least, uint64_t most, const char *text, const char *range,
                   GError **error)
{
    return (value >= least && value <= most) || fail(error, "'%s' is out of range.\nGive %s.", text, range);
}

static bool parse_stack_size(const char *text, struct sampling_config *sampling, GError **error)
{
    uint64_t bytes = 0;
    if (!units_parse_size(text, 1, &bytes, error) ||
        !within(bytes, KIB, STACK_BYTES_MOST, text, "1K to 512K", error))
        return false;
    sampling->stack_bytes = (uint32_t)(bytes / sizeof(uint64_t) * sizeof(uint64_t));
    return true;
}

/* Also perf's "dwarf,SIZE". */
static bool parse_call_graph(const char *text, struct sampling_config *sampling, GError **error)
{
    const char *comma = strchr(text, ',');
    g_autofree char *mode = g_strndup(text, strcspn(text, ","));
    int choice = 0;
    if (!units_parse_choice(mode, call_graph_names, &choice, error))
        return false;
    sampling->call_graph = choice;
    if (comma && choice != CALL_GRAPH_DWARF)
        return fail(error, "only dwarf takes a size.\nLeave out '%s'.", comma);
    return !comma || parse_stack_size(comma + 1, sampling, error);
}

static bool take_sampling_option(struct record_arguments *arguments, int id, const char *value,
                                 GError **error)
{
    struct sampling_config *sampling = &arguments->config.sampling;
    sampling->rate_given |= id == 'F' || id == 'c';
    sampling->asked_for |= id == 'e' || id == 'F' || id == 'c' || id == OPTION_SAMPLING;
    arguments->call_graph_given |= id == 'g' || id == OPTION_CALL_GRAPH || id == OPTION_NO_CALL_GRAPH ||
                                   id == OPTION_STACK_SIZE || id == OPTION_STACK_CHANGES;
    switch (id) {
    case 'e':
        if (arguments->event || (strchr(value, ',') && !strchr(value, '/')))
            return fail(error, "only one event can drive sampling.\nGive -e once, with one event.");
        arguments->event = value;
        return true;
    case 'F':
        return units_parse_count(value, &sampling->frequency, error) &&
               within(sampling->frequency, 1, NS_PER_S, value, "at least 1", error);
    case 'c':
        return units_parse_count(value, &sampling->period, error) &&
               within(sampling->period, 1, UINT64_MAX, value, "at least 1", error);
    case OPTION_CALL_GRAPH:
        return parse_call_graph(value ? value : "dwarf", sampling, error);
    case OPTION_NO_CALL_GRAPH:
        sampling->call_graph = CALL_GRAPH_NONE;
        return true;
    case OPTION_STACK_SIZE:
        return parse_stack_size(value, sampling, error);
    case OPTION_STACK_CHANGES:
        sampling->stack_changes = true;
        return true;
    case OPTION_KERNEL:
    case OPTION_NO_KERNEL:
        arguments->no_kernel = id == OPTION_NO_KERNEL;
        return true;
    case OPTION_SAMPLING:
    case OPTION_NO_SAMPLING:
        sampling->enabled = id == OPTION_SAMPLING;
        return true;
    default: /* -g asks for the default */
        return true;
    }
}

static void print_and_exit(int id)
{
    if (id == OPTION_LIST_EVENTS)
        event_list(stdout);
    else if (id == OPTION_LIST_TRACEPOINTS)
        tracepoint_list(stdout);
    else if (id == OPTION_VERSION)
        puts(PROGRAM_NAME " " VERSION);
    else if (id == OPTION_MANUAL)
        generate_manual();
    else if (id == OPTION_COMPLETION)
        generate_completion();
    else if (id == OPTION_MARKDOWN)
        generate_markdown();
    else if (id == OPTION_MPI_FUNCTIONS)
        mpi_functions_print();
    for (size_t i = 0; id == OPTION_LIST_CLOCKS && clock_names[i]; i++)
        puts(clock_names[i]);
    exit(EXIT_SUCCESS);
}

static void note_for_user(struct record_arguments *arguments, int id)
{
    for (const struct option_spec *spec = record_options(); spec->name || spec->help; spec++)
        if (spec->name && spec->id == id && !arguments->not_for_user && !for_user_permits(spec->name))
            arguments->not_for_user = spec->name;
}

bool record_option_take(void *context, int id, const char *value, GError **error)
{
    struct record_arguments *arguments = context;
    struct record_config *config = &arguments->config;
    note_for_user(arguments, id);
    const struct option_group *group = option_groups_find(&id);
    if (group)
        return option_group_take(group, config, id, value, error);
    int choice = 0;
    switch (id) {
    case 'p':
        return parse_pids(value, config->pids, error);
    case 'A':
        config->sampling.enabled = config->sampling.asked_for = config->all_cpus = true;
        return true;
    case 'a':
        config->all_cpus = true;
        return true;
    case OPTION_CGROUP:
        config->cgroup = value;
        return value[0] || fail(error, "the path is empty.\nName a cgroup, or use -a.");
    case 'd':
        return units_parse_time(value, &config->duration_ns, error) &&
               within(config->duration_ns, 1, UINT64_MAX, value, "a time above 0", error);
    case OPTION_CONTAINER:
        g_free(config->container);
        return (config->container = container_id_normalize(value, error));
    case OPTION_SIDECAR:
        config->sidecar = true;
        return true;
    case OPTION_ROTATE:
        return units_parse_time(value, &config->rotate_ns, error) &&
               within(config->rotate_ns, NS_PER_S, UINT64_MAX, value, "at least 1s", error);
    case OPTION_KEEP:
        return units_parse_count(value, &config->keep, error) &&
               within(config->keep, 1, UINT64_MAX, value, "at least 1", error);
    case OPTION_DELAY:
        return units_parse_time(value, &config->delay_ns, error);
    case 'u':
        config->drop_root = true;
        return true;
    case 'U':
        config->user = value;
        return true;
    case 'o':
        config->output = value;
        return destination_check_folder(value, error);
    case OPTION_JOURNAL_DIR:
        config->journal_folder = value;
        return true;
    case 'k':
        return parse_clock(value, config, error);
    case 'm':
        return units_parse_size(value, PAGE_BYTES, &config->ring_bytes, error) &&
               within(config->ring_bytes, PAGE_BYTES, RING_BYTES_MOST, value, "1 page to 1G", error);
    case 'q':
        arguments->quiet = true;
        return true;
    case 'v':
        arguments->verbose++;
        return true;
    case OPTION_SCHEDULING:
    case OPTION_NO_SCHEDULING:
        config->scheduling = id == OPTION_SCHEDULING;
        return true;
    case OPTION_DWARF:
        if (!units_parse_choice(value, dwarf_names, &choice, error))
            return false;
        config->dwarf = choice;
        return true;
    case OPTION_LIST_EVENTS:
    case OPTION_LIST_TRACEPOINTS:
    case OPTION_LIST_CLOCKS:
    case OPTION_VERSION:
    case OPTION_MANUAL:
    case OPTION_COMPLETION:
    case OPTION_MPI_FUNCTIONS:
    case OPTION_MARKDOWN:
        print_and_exit(id);
        return true;
    default:
        return take_sampling_option(arguments, id, value, error);
    }
}

struct record_arguments record_arguments_default(void)
{
    const char *output = g_getenv("LO2S_OUTPUT_TRACE");
    struct record_arguments arguments = {
        .config =
            {
                .pids = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                .output = output && output[0] ? output : NULL,

                .clock = clock_ids[0],
                .clock_name = clock_names[0],
                .dwarf = DWARF_LOCAL,
                .scheduling = true,
                .sampling = {.enabled = true, .stack_bytes = STACK_BYTES_DEFAULT},
            },
    };
    option_groups_init(&arguments.config);
    return arguments;
}
