/* What the names in a stack say about the time that is spent there. */
#pragma once

#include "trace/reader.h"

enum trait {
    TRAIT_LOCKS = 1 << 0,    /* takes a lock, so to wait here is to wait for that */
    TRAIT_CONTENDS = 1 << 1, /* found it taken, so CPU time is lost too */
    TRAIT_SWAPS = 1 << 2,
    TRAIT_IN_RUNTIME = 1 << 3,    /* the innermost code is OpenMP's, where threads spin while they wait */
    TRAIT_NEEDS_NO_DISK = 1 << 4, /* blocks for a file server or a child, and not for a disk of this host */
};

struct context_traits {
    uint32_t own_region; /* the index of the innermost one outside the kernel and the C library */
    uint8_t traits;
};

/* By the context's index. For g_free. */
struct context_traits *context_traits_new(const struct trace *trace);

/* Of a context with TRAIT_LOCKS: the outermost function that takes the lock, and the program's that calls it.
 */
void context_find_lock(const struct trace_context *context, const char **lock, const char **caller);

/* What context_find_lock() calls the wait for Python's global interpreter lock. */
#define GIL_FUNCTION "take_gil"
