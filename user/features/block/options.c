/* --block-io. Its part of the configuration is one bool. */
#include "features/block/feature.h"
#include "record/option_group.h"

static const struct option_spec options[] = {
    {.help = "Devices and CPUs, of the whole machine"},
    {GROUP_OPTION_FIRST, "block-io", NULL,
     "each block request, with its operation, size, latency and issuer"},
    {0},
};

static bool take(struct record_config *config, G_GNUC_UNUSED int id, G_GNUC_UNUSED const char *value,
                 G_GNUC_UNUSED GError **error)
{
    *(bool *)config_of_group(config, &block_options) = true;
    config_need_bpf(config, "--block-io");
    return true;
}

const struct option_group block_options = {.options = options, .config_bytes = sizeof(bool), .take = take};
