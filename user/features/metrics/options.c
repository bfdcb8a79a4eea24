/* The options of polled metrics. */
#include <stdlib.h>

#include "base/message.h"
#include "features/metrics/config.h"
#include "features/metrics/msr_names.h"
#include "features/metrics/plugin_environment.h"
#include "record/option_group.h"

#define INTERVAL_MOST (NS_PER_S * 24 * 60 * 60)
#define PLUGIN_TIMEOUT_DEFAULT (20 * NS_PER_S)

enum {
    OPTION_MSR = GROUP_OPTION_FIRST,
    OPTION_LIST_MSRS,
    OPTION_LIST_KNOBS,
    OPTION_FREQUENCY,
    OPTION_PLUGIN_PATH,
    OPTION_PLUGIN_TIMEOUT,
    OPTION_PLUGINS_AS_ROOT,
};

static const struct option_spec options[] = {
    {.help = "Polled metrics"},
    {'i', "readout-interval", "MSEC",
     "milliseconds (or 2s, 1m) between readings of polled metrics (default: 100)"},
    {'X', "x86-energy", NULL, "energy and power of each RAPL domain"},
    {'S', "sensors", NULL, "every sensor that libsensors finds"},
    {OPTION_FREQUENCY, "cpu-frequency", NULL, "each CPU's frequency"},
    {OPTION_MSR, "msr", "NAME[,NAME...]", "read model-specific registers, by name or address"},
    {OPTION_LIST_MSRS, "list-msrs", NULL, "the names for --msr"},
    {'x', "x86-adapt-knob", "KNOB", NULL},
    {OPTION_LIST_KNOBS, "list-knobs", NULL, NULL},
    {OPTION_PLUGIN_PATH, "plugin-path", "DIR",
     "where the plugins of $SCOREP_METRIC_PLUGINS are; colons separate several folders"},
    {OPTION_PLUGIN_TIMEOUT, "plugin-timeout", "TIME",
     "give up on a plugin that does not answer for this many seconds (default: 20)"},
    {OPTION_PLUGINS_AS_ROOT, "plugins-as-root", NULL, "do not run plugins as the user of sudo or -U"},
    {0},
};

static bool parse_interval(const char *text, uint64_t *interval_ns, GError **error)
{
    g_autofree char *bare = g_strstrip(g_strdup(text));
    char *unit = NULL;
    g_ascii_strtod(bare, &unit);
    g_autofree char *time = g_strconcat(bare, unit == bare || *unit ? "" : "ms", NULL);
    if (!units_parse_time(time, interval_ns, error))
        return false;
    return (*interval_ns >= NS_PER_MS && *interval_ns <= INTERVAL_MOST) ||
           fail(error, "'%s' is out of range.\nGive 1 ms to 24 h; a bare number counts milliseconds.", text);
}

static bool take(struct record_config *config, int id, const char *value, GError **error)
{
    struct metric_config *polled = metric_config(config);
    switch (id) {
    case 'i':
        return parse_interval(value, &config->poll_interval_ns, error);
    case 'X':
        return polled->energy = true;
    case 'S':
        return polled->sensors = true;
    case OPTION_FREQUENCY:
        return polled->frequency = true;
    case OPTION_MSR:
        if (!polled->registers)
            polled->registers = g_array_new(FALSE, FALSE, sizeof(struct msr));
        return msr_parse_list(value, polled->registers, error);
    case OPTION_LIST_MSRS:
        msr_list(stdout);
        exit(EXIT_SUCCESS);
    case OPTION_PLUGIN_PATH:
        polled->plugin_path = value;
        return true;
    case OPTION_PLUGIN_TIMEOUT:
        return units_parse_time(value, &polled->plugin_timeout_ns, error) &&
               ((polled->plugin_timeout_ns && polled->plugin_timeout_ns <= INTERVAL_MOST) ||
                fail(error, "'%s' is out of range.\nGive a time above 0, up to 24 h.", value));
    case OPTION_PLUGINS_AS_ROOT:
        return polled->plugins_as_root = true;
    default:
        return fail(error, "x86_adapt is not used.\nRead the knob's register with --msr; see --list-msrs.");
    }
}

static bool complete(struct record_config *config, GError **error)
{
    struct metric_config *polled = metric_config(config);
    if (!plugins_from_environment(&polled->plugins, error))
        return false;
    if (!polled->plugins && (polled->plugin_path || polled->plugin_timeout_ns || polled->plugins_as_root))
        return fail(
            error,
            "an option for plugins is given, but SCOREP_METRIC_PLUGINS names none.\n"
            "sudo drops such variables: set them after it, as in 'sudo SCOREP_METRIC_PLUGINS=NAME ...'.");
    if (!polled->plugin_timeout_ns)
        polled->plugin_timeout_ns = PLUGIN_TIMEOUT_DEFAULT;
    return true;
}

static void clear(struct record_config *config)
{
    g_clear_pointer(&metric_config(config)->registers, g_array_unref);
    g_clear_pointer(&metric_config(config)->plugins, g_array_unref);
}

const struct option_group metric_options = {.options = options,
                                            .config_bytes = sizeof(struct metric_config),
                                            .take = take,
                                            .complete = complete,
                                            .clear = clear};
