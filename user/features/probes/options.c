/* The options for probes and floating-point exceptions. */
#include <stdlib.h>

#include "base/message.h"
#include "cli/option_groups.h"
#include "record/probes/listing.h"
#include "record/probes/pattern.h"

enum {
    OPTION_UPROBE = PROBE_OPTIONS,
    OPTION_KPROBE,
    OPTION_USDT,
    OPTION_FPE,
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
    {OPTION_FPE, "fpe", NULL,
     "floating-point exceptions: exact where they trap, and approximate where they are masked"},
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
        return add_pattern(&config->probes.user, PATTERN_FUNCTION, value, error);
    case OPTION_USDT:
        return add_pattern(&config->probes.user, PATTERN_MARKER, value, error);
    case OPTION_KPROBE:
        return add_pattern(&config->probes.kernel, PATTERN_KERNEL, value, error);
    case OPTION_FPE:
        config->probes.fpe = true;
        return true;
    default:
        exit(probes_list(value, stdout, error) ? EXIT_SUCCESS : command_failed(*error, EXIT_FAILED));
    }
}

static void clear(struct record_config *config)
{
    g_clear_pointer(&config->probes.user, g_ptr_array_unref);
    g_clear_pointer(&config->probes.kernel, g_ptr_array_unref);
}

const struct option_group probe_options = {.options = options, .take = take, .clear = clear};
