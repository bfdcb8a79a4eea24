/* Telling people where a call or a wait came from. */
#pragma once

#include "trace/reader.h"

bool region_is_in_kernel(const struct trace_region *region);

/* From `context` outwards, the first frame that is neither the kernel's nor the C library's. NULL for none.
 */
const struct trace_context *context_own_code(const struct trace_context *context);

/* Outermost frame first, joined by semicolons. */
char *context_fold(const struct trace_context *context);
