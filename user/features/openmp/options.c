/* --openmp. */
#include "features/openmp/feature.h"
#include "record/option_group.h"

static const struct option_spec options[] = {
    {.help = "OpenMP"},
    {GROUP_OPTION_FIRST, "openmp", NULL,
     "parallel regions, barriers and locks on every thread, in libgomp or LLVM's libomp"},
    {0},
};

const struct option_group openmp_options = {
    .options = options, .switch_needs = {.probed_calls = true, .user_probes = true, .bpf_for = "--openmp"}};
