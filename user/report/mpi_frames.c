#include "report/mpi_frames.h"

#include "format/mpi_names.h"

const char *mpi_function_name(const struct trace_region *region)
{
    return region->paradigm == TRACE_PARADIGM_MPI ? region->name : mpi_standard_name(region->name);
}

static struct mpi_stack_node node_at(const void *tree, uint32_t index)
{
    const struct trace *trace = tree;
    const struct trace_context *context = &trace->contexts[index];
    return (struct mpi_stack_node){context->parent ? trace_context_index(trace, context->parent)
                                                   : NO_MPI_FRAME,
                                   context->region->binary, mpi_function_name(context->region) != NULL};
}

static const struct trace_context *context_at(const struct trace *trace, uint32_t index)
{
    return index == NO_MPI_FRAME ? NULL : &trace->contexts[index];
}

struct mpi_frame *mpi_frames_find(const struct trace *trace)
{
    struct mpi_frame *frames = g_new0(struct mpi_frame, trace->context_count + 1);
    g_autofree struct mpi_stack_place *places = mpi_stacks_place(trace, trace->context_count, node_at);
    for (uint32_t i = 0; i < trace->context_count; i++)
        frames[i] = (struct mpi_frame){context_at(trace, places[i].entry), context_at(trace, places[i].call)};
    return frames;
}
