/* The options for probes. */
#include <stdlib.h>

#include "base/message.h"
#include "features/probes/config.h"
#include "record/option_group.h"
#include "record/probes/listing.h"
#include "record/probes/pattern.h"

enum {
    OPTION_UPROBE = GROUP_OPTION_FIRST,
    OPTION_KPROBE,
    OPTION_USDT,
    OPTION_LIST_PROBES,
};

static const struct option_spec options[] = {
    {.help = "Probes"},
    {OPTION_UPROBE, "uprobe", "BINARY:GLOB",
     "every call of these functions in a program or library, given by its path or name; at most 1000 in "
     "each"},
    {OPTION_KPROBE, "kprobe", "GLOB",
     "every call of these kernel functions, or of MODULE:GLOB; at most 1000"},
    {OPTION_USDT, "usdt", "BINARY:PROVIDER:NAME", "these static markers, with their arguments"},
    {OPTION_LIST_PROBES, "list-probes", "PATTERN",
     "print what these options would probe, or all that a binary has, and exit"},
    {0},
};

static bool add_pattern(GPtrArray **patterns, enum pattern_kind kind, const char *text, GError **error)
{
    struct probe_pattern *pattern = pattern_parse(kind, text, error);
    if (!pattern)
        return false;
    if (!*patterns)
        *patterns = g_ptr_array_new_with_free_func(pattern_free);
    g_ptr_array_add(*patterns, pattern);
    return true;
}

static bool take(struct record_config *config, int id, const char *value, GError **error)
{
    switch (id) {
    case OPTION_UPROBE:
        return add_pattern(&probe_config(config)->user, PATTERN_FUNCTION, value, error);
    case OPTION_USDT:
        return add_pattern(&probe_config(config)->user, PATTERN_MARKER, value, error);
    case OPTION_KPROBE:
        return add_pattern(&probe_config(config)->kernel, PATTERN_KERNEL, value, error);
    default:
        if (probes_list(value, stdout, error))
            exit(EXIT_SUCCESS);
        message_error(*error);
        exit(EXIT_FAILED);
    }
}

static bool complete(struct record_config *config, G_GNUC_UNUSED GError **error)
{
    const struct probe_config *probes = probe_config(config);
    config->needs.probed_calls |= probes->user || probes->kernel;
    config->needs.user_probes |= probes->user != NULL;
    config->needs.kernel_frames |= probes->kernel != NULL;
    config_need_bpf(config, probes->user ? "--uprobe or --usdt" : probes->kernel ? "--kprobe" : NULL);
    return true;
}

static void clear(struct record_config *config)
{
    g_clear_pointer(&probe_config(config)->user, g_ptr_array_unref);
    g_clear_pointer(&probe_config(config)->kernel, g_ptr_array_unref);
}

const struct option_group probe_options = {options, sizeof(struct probe_config), take, complete,
                                           .clear = clear};
