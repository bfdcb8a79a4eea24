#include "report/mpi_frames.h"

#include <string.h>

#include "format/mpi_names.h"

/* The libraries, their bindings, the parts that run threads of their own, and our wrappers. */
static const char *const library_patterns[] = {
    "libmpi.*",   "libmpi_*",    "libmpich*",    "libmpifort*",
    "libmpicxx*", "libmvapich*", "libopen-pal*", "libopen-rte*",
    "libmca_*",   "mca_*.so",    "libpmix*",     "libucp.*",
    "libucs.*",   "libuct.*",    "libfabric.*",  "libbpftrace-otf2-preload.so",
};

const char *mpi_function_name(const struct trace_region *region)
{
    return region->paradigm == TRACE_PARADIGM_MPI ? region->name : mpi_standard_name(region->name);
}

bool mpi_is_library(const char *binary)
{
    const char *file = strrchr(binary, '/') ? strrchr(binary, '/') + 1 : binary;
    for (size_t i = 0; i < G_N_ELEMENTS(library_patterns); i++)
        if (g_pattern_match_simple(library_patterns[i], file))
            return true;
    return false;
}

static bool is_library(GHashTable *known, const char *binary)
{
    void *answer = NULL;
    if (g_hash_table_lookup_extended(known, binary, NULL, &answer))
        return answer;
    bool matches = mpi_is_library(binary);
    g_hash_table_insert(known, (char *)binary, GINT_TO_POINTER(matches));
    return matches;
}

/* A reduction's operator or an error handler is in the binary that made the call. */
static bool is_called_back(const struct trace_context *context, const struct trace_context *entry)
{
    const char *binary = context->region->binary;
    return entry->parent && binary[0] && entry->region->binary[0] && binary != entry->region->binary &&
           binary == entry->parent->region->binary;
}

/* An MPI function that ends in a jump, as Open MPI's MPI_Finalize does, leaves only its target on the stack.
 * The C library calls in as well, but to start a thread. */
static bool is_unnamed_call(const struct trace_context *context)
{
    const struct trace_context *caller = context->parent;
    return caller && g_pattern_match_simple("*/libmpi*", context->region->binary) &&
           caller->region->binary[0] && !g_pattern_match_simple("*/libc.so*", caller->region->binary) &&
           !g_pattern_match_simple("*/libpthread*", caller->region->binary);
}

struct mpi_frame *mpi_frames_find(const struct trace *trace)
{
    struct mpi_frame *frames = g_new0(struct mpi_frame, trace->context_count + 1);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < trace->context_count; i++) {
        const struct trace_context *context = &trace->contexts[i];
        struct mpi_frame *frame = &frames[i];
        if (context->parent)
            *frame = frames[trace_context_index(trace, context->parent)];
        bool is_named = frame->call && mpi_function_name(frame->call->region);
        if (mpi_function_name(context->region)
                ? !is_named
                : !frame->entry && is_library(known, context->region->binary) && is_unnamed_call(context))
            frame->call = context;
        if (!frame->entry && (frame->call || is_library(known, context->region->binary)))
            frame->entry = context;
        else if (frame->call && frame->call != context && is_called_back(context, frame->entry))
            *frame = (struct mpi_frame){0};
    }
    return frames;
}
