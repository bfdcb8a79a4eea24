/* MPI's calls, messages and wait states. */
/* Builds on: calls, probes. */
#include "features/mpi/feature.h"

const struct feature mpi_feature = {
    .options = &mpi_options,
    .sources = PARTS(source, &mpi_source, &ranks_source),
    .probe_family = &mpi_family,
    .reducer = &mpi_reducer,
    .replayers = PARTS(replayer, &mpi_replayer),
    .views = PARTS(view, &mpi_view, &messages_view, &waits_view),
};
