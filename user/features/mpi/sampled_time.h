/* The time in MPI of a recording without its calls, estimated from the samples inside the library. */
#pragma once

#include "features/mpi/mpi_time.h"

/* Fills a fresh `time` in place of a walk with its visitor. Its usages then have times, but no calls. */
bool mpi_time_read_samples(struct mpi_time *time, struct reader *reader, GError **error);
