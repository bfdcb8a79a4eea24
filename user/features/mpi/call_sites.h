/* Where in a program an MPI call was made. */
#pragma once

#include "trace/reader.h"

/* The frame that made the call, outside the MPI library's own language bindings. NULL for none. */
const struct trace_context *call_site_of(const struct trace_context *call);

/* "solver.c:42"; NULL where the line is unknown. */
char *call_site_source(const struct trace_context *site);

struct call_sites;

struct call_sites *call_sites_new(const struct trace *trace);
void call_sites_free(struct call_sites *sites);

/* One context for all with the same functions from the root down, and the same line at the call site. */
const struct trace_context *call_sites_first_alike(struct call_sites *sites,
                                                   const struct trace_context *call);
