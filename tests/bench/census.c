/*
 * census DIR: what an archive holds, as lines of tab-separated fields.
 *   events COUNT
 *   switches COUNT COMM                     how often a thread left its CPU
 *   stack COUNT BINARY OUTERMOST NEXT       samples by their two outermost frames
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "trace/reader.h"

struct census {
    const struct trace *trace;
    uint64_t *samples; /* by context */
    uint64_t events;
    const char *comm;
    uint64_t switches;
    uint64_t running_since;
};

static void begin_location(void *self, const struct trace_location *location)
{
    ((struct census *)self)->events += location->event_count;
}

static void begin_thread(void *self, uint64_t time, const struct trace_thread *thread)
{
    struct census *census = self;
    census->comm = thread->comm;
    census->switches = 0;
    census->running_since = time;
}

static void end_thread(void *self, G_GNUC_UNUSED uint64_t time,
                       G_GNUC_UNUSED const struct trace_thread_end *end)
{
    const struct census *census = self;
    printf("switches\t%" PRIu64 "\t%s\n", census->switches, census->comm);
}

/* A wait that starts as another ends is a wake-up, not a switch. */
static void enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct census *census = self;
    census->switches += context->region->state != THREAD_RUNNING && time > census->running_since;
}

static void leave(void *self, uint64_t time, const struct trace_context *context)
{
    if (context->region->state != THREAD_RUNNING)
        ((struct census *)self)->running_since = time;
}

static void count_sample(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_context *context,
                         G_GNUC_UNUSED const struct trace_generator *generator, G_GNUC_UNUSED double weight)
{
    struct census *census = self;
    while (context->parent && context->parent->parent)
        context = context->parent;
    census->samples[trace_context_index(census->trace, context)]++;
}

static void print_stacks(const struct census *census)
{
    for (uint32_t i = 0; i < census->trace->context_count; i++) {
        const struct trace_context *next = &census->trace->contexts[i];
        const struct trace_region *outermost = (next->parent ? next->parent : next)->region;
        if (census->samples[i])
            printf("stack\t%" PRIu64 "\t%s\t%s\t%s\n", census->samples[i], outermost->binary, outermost->name,
                   next->region->name);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: census DIR");
    GError *error = NULL;
    struct reader *reader = reader_open(argv[1], &error);
    if (!reader)
        errx(1, "%s", error->message);
    struct census census = {.trace = reader_trace(reader)};
    census.samples = g_new0(uint64_t, census.trace->context_count);
    const struct trace_visitor visitor = {.location_begin = begin_location,
                                          .thread_begin = begin_thread,
                                          .thread_end = end_thread,
                                          .enter = enter,
                                          .leave = leave,
                                          .sample = count_sample};
    if (!reader_visit(reader, &visitor, &census, &error))
        errx(1, "%s", error->message);
    print_stacks(&census);
    printf("events\t%" PRIu64 "\n", census.events);
    g_free(census.samples);
    reader_close(reader);
    return 0;
}
