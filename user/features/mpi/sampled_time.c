#include "features/mpi/sampled_time.h"

#include "base/units.h"
#include "report/mpi_frames.h"
#include "report/profile.h"

struct sampled_time {
    struct mpi_time *time;
    struct mpi_frame *frames;
    const struct walker *walker;
    const struct trace_region *setup; /* MPI_Init or MPI_Finalize, whichever the thread was last seen in */
    uint64_t last_setup_sample;
};

static void on_thread_begin(void *data, const struct walker *walker)
{
    struct sampled_time *self = data;
    mpi_time_visitor.thread_begin(self->time, walker);
    self->walker = walker;
    self->setup = NULL;
}

/* Setting up is mostly sleep, so it lasts from its first sample to its last. */
static void on_sample(void *data, const struct walker *walker, const struct trace_context *context,
                      const struct trace_generator *generator, double weight)
{
    struct sampled_time *self = data;
    const struct trace_context *call = self->frames[trace_context_index(walker->trace, context)].call;
    if (!walker->in_thread || !call || !mpi_function_sets_up(call->region))
        return;
    uint64_t period_ns = generator->counts_time ? (uint64_t)MIN(weight * NS_PER_S, 0x1p60) : 0;
    mpi_time_usage(self->time, walker, call->region, call)->totals.total_ns +=
        self->setup == call->region ? walker->time - self->last_setup_sample : period_ns;
    self->last_setup_sample = walker->time;
    self->setup = call->region;
}

static void on_thread_end(void *data, const struct walker *walker, const struct trace_thread_end *end)
{
    mpi_time_visitor.thread_end(((struct sampled_time *)data)->time, walker, end);
}

static void on_sampled(void *data, const uint32_t *contexts, size_t count, const struct cost *costs)
{
    struct sampled_time *self = data;
    const struct walker *walker = self->walker;
    /* Without an MPI function on the stack, any other thread is the launcher's or one of the library's own.
     */
    bool leads_rank = walker->location->rank != TRACE_ABSENT && walker->thread.tid == walker->thread.pid;
    for (size_t i = 0; i < count; i++) {
        struct mpi_frame frame = self->frames[contexts[i]];
        const struct trace_context *call = frame.call ? frame.call : leads_rank ? frame.entry : NULL;
        if (call && !mpi_function_sets_up(call->region))
            mpi_time_usage(self->time, walker, call->region, call)->totals.total_ns +=
                (uint64_t)MIN(costs[contexts[i]].seconds * NS_PER_S, 0x1p62);
    }
}

bool mpi_time_read_samples(struct mpi_time *time, struct reader *reader, GError **error)
{
    static const struct walker_visitor visitor = {
        .thread_begin = on_thread_begin, .thread_end = on_thread_end, .sample = on_sample};
    const struct trace *trace = reader_trace(reader);
    struct sampled_time self = {.time = time, .frames = mpi_frames_find(trace)};
    struct profile profile;
    time->is_sampled = true;
    bool is_read = profile_init(&profile, trace, &(struct view_options){0}, error) &&
                   profile_read(&profile, reader, time->range,
                                &(struct profile_observer){{visitor, &self}, on_sampled}, error);
    profile_clear(&profile);
    g_free(self.frames);
    return is_read;
}
