/* --fpe. Its part of the configuration is one bool. */
#include "features/fpe/feature.h"
#include "record/option_group.h"

static const struct option_spec options[] = {
    {GROUP_OPTION_FIRST, "fpe", NULL,
     "floating-point exceptions: exact where they trap, and approximate where they are masked"},
    {0},
};

static bool take(struct record_config *config, G_GNUC_UNUSED int id, G_GNUC_UNUSED const char *value,
                 G_GNUC_UNUSED GError **error)
{
    *(bool *)config_of_group(config, &fpe_options) = true;
    config->needs.probed_calls = true;
    config_need_bpf(config, "--fpe");
    return true;
}

const struct option_group fpe_options = {.options = options, .config_bytes = sizeof(bool), .take = take};
