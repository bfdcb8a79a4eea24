/*
 * count_events DIR: what an archive holds, as lines of tab-separated fields.
 *   events COUNT
 *   switches COUNT COMM                     how often a thread left its CPU
 *   stack COUNT BINARY OUTERMOST NEXT       samples by their two outermost frames
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "trace/reader.h"

struct sums {
    const struct trace *trace;
    uint64_t *samples; /* by context */
    uint64_t events;
    const char *comm;
    uint64_t switches;
    uint64_t running_since;
};

static void begin_location(void *self, const struct trace_location *location)
{
    ((struct sums *)self)->events += location->event_count;
}

static void begin_thread(void *self, uint64_t time, const struct trace_thread *thread)
{
    struct sums *sums = self;
    sums->comm = thread->comm;
    sums->switches = 0;
    sums->running_since = time;
}

static void end_thread(void *self, G_GNUC_UNUSED uint64_t time,
                       G_GNUC_UNUSED const struct trace_thread_end *end)
{
    const struct sums *sums = self;
    printf("switches\t%" PRIu64 "\t%s\n", sums->switches, sums->comm);
}

/* A wait that starts as another ends is a wake-up, not a switch. */
static void enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct sums *sums = self;
    sums->switches += context->region->state != THREAD_RUNNING && time > sums->running_since;
}

static void leave(void *self, uint64_t time, const struct trace_context *context)
{
    if (context->region->state != THREAD_RUNNING)
        ((struct sums *)self)->running_since = time;
}

static void count_sample(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_context *context,
                         G_GNUC_UNUSED const struct trace_generator *generator, G_GNUC_UNUSED double weight)
{
    struct sums *sums = self;
    while (context->parent && context->parent->parent)
        context = context->parent;
    sums->samples[trace_context_index(sums->trace, context)]++;
}

static void print_stacks(const struct sums *sums)
{
    for (uint32_t i = 0; i < sums->trace->context_count; i++) {
        const struct trace_context *next = &sums->trace->contexts[i];
        const struct trace_region *outermost = (next->parent ? next->parent : next)->region;
        if (sums->samples[i])
            printf("stack\t%" PRIu64 "\t%s\t%s\t%s\n", sums->samples[i], outermost->binary, outermost->name,
                   next->region->name);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: count_events DIR");
    GError *error = NULL;
    struct reader *reader = reader_open(argv[1], &error);
    if (!reader)
        errx(1, "%s", error->message);
    struct sums sums = {.trace = reader_trace(reader)};
    sums.samples = g_new0(uint64_t, sums.trace->context_count);
    const struct trace_visitor visitor = {.location_begin = begin_location,
                                          .thread_begin = begin_thread,
                                          .thread_end = end_thread,
                                          .enter = enter,
                                          .leave = leave,
                                          .sample = count_sample};
    if (!reader_visit(reader, &visitor, &sums, &error))
        errx(1, "%s", error->message);
    print_stacks(&sums);
    printf("events\t%" PRIu64 "\n", sums.events);
    g_free(sums.samples);
    reader_close(reader);
    return 0;
}
