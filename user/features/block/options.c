/* --block-io. */
#include "features/block/feature.h"
#include "record/option_group.h"

static const struct option_spec options[] = {
    {.help = "Devices and CPUs, of the whole machine"},
    {GROUP_OPTION_FIRST, "block-io", NULL,
     "each block request, with its operation, size, latency and issuer"},
    {0},
};

const struct option_group block_options = {.options = options, .switch_needs = {.bpf_for = "--block-io"}};
