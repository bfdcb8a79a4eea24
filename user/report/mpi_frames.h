/* Which sampled frames are the MPI library's, whether or not its calls were recorded. */
#pragma once

#include "format/mpi_stacks.h"
#include "trace/reader.h"

/* Of one context. Both are NULL outside the library, and in a function of the program that it calls back. */
struct mpi_frame {
    const struct trace_context *entry; /* where the stack enters the library */
    const struct trace_context *call;  /* the outermost MPI function; NULL in the library's own threads */
};

/* By context, for g_free. */
struct mpi_frame *mpi_frames_find(const struct trace *trace);

/* "MPI_Send", also for PMPI_Send; NULL for a region that is no MPI function. */
const char *mpi_function_name(const struct trace_region *region);
