#include "report/mpi_folding.h"

#include "format/preload.h"
#include "report/mpi_frames.h"

struct profile mpi_folding_copy(const struct profile *profile)
{
    struct profile copy = *profile;
    copy.costs = g_memdup2(profile->costs, profile->trace->context_count * sizeof *copy.costs);
    copy.functions = g_memdup2(profile->functions, profile->trace->regions->len * sizeof *copy.functions);
    return copy;
}

void mpi_folding_clear_copy(struct profile *copy)
{
    g_free(copy->costs);
    g_free(copy->functions);
}

static bool is_wrapper(const struct trace_region *region)
{
    return g_str_has_suffix(region->binary, PRELOAD_LIBRARY);
}

/* A recorded call, its wrapper and its PMPI_ function are one row. */
static void join_mpi_functions(struct profile *profile, bool only_wrappers)
{
    const GPtrArray *regions = profile->trace->regions;
    g_autoptr(GHashTable) recorded = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = regions->len; i-- > 0;) {
        struct trace_region *region = regions->pdata[i];
        if (region->paradigm == TRACE_PARADIGM_MPI)
            g_hash_table_insert(recorded, (char *)region->name, region);
    }
    for (guint i = 0; i < regions->len; i++) {
        const char *name = mpi_function_name(regions->pdata[i]);
        const struct trace_region *call = name ? g_hash_table_lookup(recorded, name) : NULL;
        if (call && profile->picked[call->index] && (!only_wrappers || is_wrapper(regions->pdata[i])))
            profile->functions[i] = call->index;
    }
}

static void move_cost(struct profile *profile, uint32_t from, const struct trace_context *to)
{
    cost_add(&profile->costs[trace_context_index(profile->trace, to)], &profile->costs[from]);
    profile->costs[from] = (struct cost){0};
}

bool mpi_fold_library(struct profile *profile)
{
    const struct trace *trace = profile->trace;
    g_autofree struct mpi_frame *frames = mpi_frames_find(trace);
    bool has_moved = false;
    join_mpi_functions(profile, false);
    for (uint32_t i = 0; i < trace->context_count; i++) {
        const struct trace_context *call = frames[i].call;
        if (!call || call == &trace->contexts[i] || !profile->costs[i].samples ||
            !profile->picked[profile_function(profile, call)])
            continue;
        move_cost(profile, i, call);
        has_moved = true;
    }
    return has_moved;
}

/* A wrapper's outermost frame stays if it is all that names the call. */
static bool is_inside_wrapper(const struct trace_context *context)
{
    return context->parent && is_wrapper(context->region) &&
           (!mpi_function_name(context->region) || mpi_function_name(context->parent->region));
}

void mpi_fold_wrappers(struct profile *profile)
{
    join_mpi_functions(profile, true);
    for (uint32_t i = 0; i < profile->trace->context_count; i++) {
        const struct trace_context *leaf = &profile->trace->contexts[i];
        const struct trace_context *outer = leaf;
        while (profile->costs[i].samples && is_inside_wrapper(outer))
            outer = outer->parent;
        if (outer != leaf && profile->picked[profile_function(profile, outer)])
            move_cost(profile, i, outer);
    }
}
