/* --fpe. */
#include "features/fpe/feature.h"
#include "record/option_group.h"

static const struct option_spec options[] = {
    {GROUP_OPTION_FIRST, "fpe", NULL,
     "floating-point exceptions: exact where they trap, and approximate where they are masked"},
    {0},
};

const struct option_group fpe_options = {.options = options,
                                         .switch_needs = {.probed_calls = true, .bpf_for = "--fpe"}};
