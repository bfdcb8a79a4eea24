#include "cli/option_groups.h"

static const struct option_spec options[] = {
    {.help = "OpenMP"},
    {OPENMP_OPTIONS, "openmp", NULL,
     "parallel regions, barriers and locks on every thread, in libgomp or LLVM's libomp"},
    {0},
};

static bool take(struct record_config *config, G_GNUC_UNUSED int id, G_GNUC_UNUSED const char *value,
                 G_GNUC_UNUSED GError **error)
{
    config->openmp.enabled = true;
    return true;
}

const struct option_group openmp_options = {.options = options, .take = take};
