#pragma once

#include "base/feature.h"

extern const struct feature mpi_feature;

extern const struct option_group mpi_options;
extern const struct source mpi_source, ranks_source;
extern const struct probe_family mpi_family;
extern const struct reducer mpi_reducer;
extern const struct replayer mpi_replayer;
extern const struct view mpi_view, messages_view, waits_view;
