#include "record/source.h"

const struct source *const sources[] = {
    &stacks_source, &sched_source,          &samples_source,  &calls_source,
    &mpi_source,    &probes_source,         &fpe_source,      &block_source,
    &irq_source,    &idle_source,           &counters_source, &tracepoints_source,
    &polled_source, &process_totals_source, &openmp_source};
const size_t source_kinds = G_N_ELEMENTS(sources);
