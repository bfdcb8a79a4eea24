#include "cli/experiments.h"

#include "base/hints.h"
#include "base/message.h"
#include "base/units.h"
#include "cli/record.h"
#include "features/counters/config.h"
#include "features/mpi/config.h"
#include "record/option_group.h"

#define NAMES "pcsamp|usertime|hwc|hwctime|hwcsamp|io|iot|mpi|mpit|mpiotf|fpe"

enum ingredient {
    LEAVES_ONLY = 1,
    SAMPLED_CYCLES = 2,
    COUNTED_HARDWARE = 4,
    POSIX_IO = 8,
    MPI = 16,
    EVERY_CALL = 32,
    EXCEPTIONS = 64,
};

struct experiment {
    const char *name;
    unsigned ingredients;
    const char *view;
    const char *by;
};

static const struct experiment experiments[] = {
    {"pcsamp", LEAVES_ONLY, "functions", NULL},
    {"usertime", 0, "functions", NULL},
    {"hwc", SAMPLED_CYCLES | LEAVES_ONLY, "functions", NULL},
    {"hwctime", SAMPLED_CYCLES, "functions", NULL},
    {"hwcsamp", COUNTED_HARDWARE | LEAVES_ONLY, "counters", "function"},
    {"io", POSIX_IO, "io", NULL},
    {"iot", POSIX_IO | EVERY_CALL, "io", NULL},
    {"mpi", MPI, "mpi", NULL},
    {"mpit", MPI | EVERY_CALL, "mpi", NULL},
    {"mpiotf", MPI, "mpi", NULL},
    {"fpe", EXCEPTIONS, "fpe", NULL},
};

static const struct {
    enum ingredient ingredient;
    const char *name;
    const char *value;
} spellings[] = {
    {LEAVES_ONLY, "call-graph", "none"},
    {SAMPLED_CYCLES, "event", "cycles"},
    {COUNTED_HARDWARE, "metric-event", "cycles,instructions"},
    {POSIX_IO, "posix-io", NULL},
    {MPI, "mpi", NULL},
    {EVERY_CALL, "filter", "values"},
    {EXCEPTIONS, "fpe", NULL},
};

static const struct option_spec options[] = {
    {.help = "Presets"},
    {GROUP_OPTION_FIRST, "experiment", NAMES,
     "record as Open|SpeedShop's experiment does, and make its view the report's default; other options win"},
    {0},
};

static const struct experiment *find_experiment(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(experiments); i++)
        if (g_strcmp0(experiments[i].name, name) == 0)
            return &experiments[i];
    return NULL;
}

static bool take(struct record_config *config, G_GNUC_UNUSED int id, const char *value, GError **error)
{
    g_auto(GStrv) names = g_strsplit(NAMES, "|", -1);
    int index = 0;
    if (!units_parse_choice(value, (const char *const *)names, &index, error))
        return false;
    if (config->experiment && !g_str_equal(config->experiment, names[index]))
        return fail(error, "'%s' is chosen already.\nGive one experiment, and add to it with other options.",
                    config->experiment);
    config->experiment = find_experiment(names[index])->name;
    return true;
}

static const struct option_group experiment_options = {.options = options, .take = take};

const struct feature experiment_feature = {.options = &experiment_options};

static int find_option(const char *name)
{
    const struct option_spec *spec = record_options();
    while (g_strcmp0(spec->name, name) != 0)
        spec++;
    return spec->id;
}

/* As if it had been typed. */
static bool add_option(struct record_arguments *arguments, const char *name, const char *value,
                       GError **error)
{
    command_note_option(&record_command, find_option(name), value);
    return record_option_take(arguments, find_option(name), value, error);
}

/* What the user has decided already. */
static unsigned overruled(const struct record_arguments *arguments)
{
    const struct record_config *config = &arguments->config;
    const struct counter_config *counters = counter_config(config);
    return (arguments->call_graph_given ? LEAVES_ONLY : 0) |
           (arguments->event || !config->sampling.enabled ? SAMPLED_CYCLES : 0) |
           (counters->of_threads || counters->uncore || counters->standard ? COUNTED_HARDWARE : 0) |
           (mpi_config(config)->enabled ? MPI : 0) |
           (config->limits.filters || config->limits.no_filter ? EVERY_CALL : 0);
}

static bool check_hardware(const char *name, unsigned ingredients, GError **error)
{
    if (!(ingredients & (SAMPLED_CYCLES | COUNTED_HARDWARE)) || event_probe_cycles() != EVENT_ABSENT)
        return true;
    return fail(
        error, "cannot run the experiment '%s': this machine has no hardware counters (usual in a VM).%s",
        name,
        HINT("\n", ingredients & LEAVES_ONLY ? "try --experiment pcsamp" : "try --experiment usertime",
             ingredients & SAMPLED_CYCLES ? "add a software event such as -e page-faults"
                                          : "add a software event such as -E page-faults",
             "see --list-events"));
}

bool experiment_apply(struct record_arguments *arguments, GError **error)
{
    const struct experiment *experiment = find_experiment(arguments->config.experiment);
    if (!experiment)
        return true;
    unsigned ingredients = experiment->ingredients & ~overruled(arguments);
    if (!check_hardware(experiment->name, ingredients, error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        if ((ingredients & spellings[i].ingredient) &&
            !add_option(arguments, spellings[i].name, spellings[i].value, error))
            return false;
    return true;
}

void experiment_note_options(const char *name)
{
    g_autofree char *lower = g_strstrip(g_ascii_strdown(name, -1));
    const struct experiment *experiment = find_experiment(lower);
    for (size_t i = 0; experiment && i < G_N_ELEMENTS(spellings); i++)
        if (experiment->ingredients & spellings[i].ingredient)
            command_note_option(&record_command, find_option(spellings[i].name), spellings[i].value);
}

const char *experiment_view(const char *experiment, const char **by)
{
    const struct experiment *found = find_experiment(experiment);
    *by = found ? found->by : NULL;
    return found ? found->view : NULL;
}
