/* --openmp. Its part of the configuration is one bool. */
#include "features/openmp/feature.h"
#include "record/option_group.h"

static const struct option_spec options[] = {
    {.help = "OpenMP"},
    {GROUP_OPTION_FIRST, "openmp", NULL,
     "parallel regions, barriers and locks on every thread, in libgomp or LLVM's libomp"},
    {0},
};

static bool take(struct record_config *config, G_GNUC_UNUSED int id, G_GNUC_UNUSED const char *value,
                 G_GNUC_UNUSED GError **error)
{
    *(bool *)config_of_group(config, &openmp_options) = true;
    config->needs.probed_calls = config->needs.user_probes = true;
    config_need_bpf(config, "--openmp");
    return true;
}

const struct option_group openmp_options = {.options = options, .config_bytes = sizeof(bool), .take = take};
