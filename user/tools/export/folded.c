/* One line for each distinct stack: its frames from the outermost, with semicolons, and its number of
 * samples. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/message.h"
#include "base/pair_map.h"
#include "base/text.h"
#include "report/output/destination.h"
#include "tools/export/export.h"

/* Stacks that read alike are one, whatever their lines, offsets and binaries. The first has no frame. */
struct folded_stack {
    const char *leaf;
    uint32_t caller;
    double weight;
};

struct folding {
    const struct export_request *request;
    const struct trace *trace;
    GStringChunk *names;
    const char **region_names;
    GArray *stacks;
    struct pair_map callees;  /* from a name and a stack */
    struct pair_map contexts; /* from a context and a root */
    GPtrArray *path;
    const struct trace_location *location;
    uint32_t root;
    const char *event; /* of the first sample; counts of different events do not add up */
    uint64_t samples;
    uint64_t other_samples;
    double weight;
    double least_period;
    bool periods_vary; /* from sample to sample, as those of an event other than time do under -F */
};

/* Readers take a number after a space for a count, and a line that starts with # for a comment. */
static const char *frame_name(struct folding *folding, const char *name)
{
    g_autofree char *text = g_strstrip(g_strdelimit(text_printable(name), ";", ':'));
    char *space = strrchr(text, ' ');
    if (space && !space[1 + strspn(space + 1, G_CSET_DIGITS ".")])
        *space = '_';
    if (text[0] == '#')
        text[0] = '_';
    return g_string_chunk_insert_const(folding->names, text[0] ? text : "[unknown]");
}

static struct folded_stack *stack_at(const struct folding *folding, uint32_t index)
{
    return &g_array_index(folding->stacks, struct folded_stack, index);
}

static uint32_t callee(struct folding *folding, uint32_t caller, const char *name)
{
    uint32_t *slot = pair_map_claim(&folding->callees, (uintptr_t)name, caller);
    if (!*slot)
        *slot = g_array_append_val(folding->stacks, ((struct folded_stack){name, caller, 0}))->len - 1;
    return *slot;
}

static uint32_t stack_of(struct folding *folding, const struct trace_context *context)
{
    GPtrArray *path = folding->path;
    for (path->len = 0; context; context = context->parent)
        g_ptr_array_add(path, (void *)context->region);
    uint32_t stack = folding->root;
    for (guint i = path->len; i-- > 0;) {
        const struct trace_region *region = path->pdata[i];
        const char **name = &folding->region_names[region->index];
        if (!*name)
            *name = frame_name(folding, region->name);
        stack = callee(folding, stack, *name);
    }
    return stack;
}

static char *root_name(const struct folding *folding, const struct trace_thread *thread)
{
    const struct trace_location *location = folding->location;
    switch (folding->request->root) {
    case ROOT_PROCESS:
        return g_strdup(thread ? thread->process_comm : location->group_name);
    case ROOT_THREAD:
        return thread && thread->tid != TRACE_ABSENT
                   ? g_strdup_printf("%s (%" PRId64 ")", thread->comm, thread->tid)
                   : g_strdup(location->name);
    case ROOT_RANK:
        return location->rank == TRACE_ABSENT ? g_strdup("[no rank]")
                                              : g_strdup_printf("rank %d", location->rank);
    case ROOT_HOST:
        return g_strdup(location->host);
    default:
        return NULL;
    }
}

static void on_thread(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_thread *thread)
{
    struct folding *folding = self;
    g_autofree char *name = root_name(folding, thread);
    folding->root = name ? callee(folding, 0, frame_name(folding, name)) : 0;
}

static void on_location(void *self, const struct trace_location *location)
{
    ((struct folding *)self)->location = location;
    on_thread(self, 0, NULL);
}

static void on_sample(void *self, uint64_t time, const struct trace_context *context,
                      const struct trace_generator *generator, double weight)
{
    struct folding *folding = self;
    if (!time_range_contains(folding->request->range, time))
        return;
    if (!folding->event)
        folding->event = generator->event;
    if (!g_str_equal(generator->event, folding->event)) {
        folding->other_samples++;
        return;
    }
    uint32_t *stack =
        pair_map_claim(&folding->contexts, trace_context_index(folding->trace, context), folding->root);
    if (!*stack)
        *stack = stack_of(folding, context);
    double period = (double)generator->period * generator->unit;
    folding->periods_vary |= weight != period && !(generator->counts_time && period > 0);
    /* Other tools' archives may give no period. */
    weight = weight > 0 ? weight : 1;
    stack_at(folding, *stack)->weight += weight;
    folding->samples++;
    folding->weight += weight;
    folding->least_period = MIN(folding->least_period, period > 0 ? period : weight);
}

static void print_stacks(struct folding *folding, FILE *out)
{
    GPtrArray *path = folding->path;
    /* The weight that counts as one. What rounding leaves over goes to the next stack, so the total holds. */
    double unit = folding->periods_vary ? folding->weight / (double)folding->samples : folding->least_period;
    double owed = 0;
    for (uint32_t i = 1; i < folding->stacks->len && !ferror(out); i++) {
        if (stack_at(folding, i)->weight == 0)
            continue;
        owed += stack_at(folding, i)->weight / unit;
        double count = round(owed);
        owed -= count;
        if (count < 1)
            continue;
        path->len = 0;
        for (uint32_t stack = i; stack; stack = stack_at(folding, stack)->caller)
            g_ptr_array_add(path, (char *)stack_at(folding, stack)->leaf);
        for (guint depth = path->len; depth-- > 0;) {
            fputs_unlocked(path->pdata[depth], out);
            fputc_unlocked(depth ? ';' : ' ', out);
        }
        fprintf(out, "%.0f\n", count);
    }
    if (!folding->samples)
        message_warning("there are no samples to fold. Calls and waits are in the other formats.");
    if (folding->other_samples)
        message_warning("only the samples of %s are folded; %" PRIu64 " of other events are left out.\n"
                        "To fold those, select only their hosts.",
                        folding->event, folding->other_samples);
}

bool export_folded(const struct export_request *request, GError **error)
{
    static const struct trace_visitor visitor = {
        .location_begin = on_location, .thread_begin = on_thread, .sample = on_sample};
    const struct trace *trace = reader_trace(request->reader);
    struct folding folding = {
        .request = request,
        .trace = trace,
        .least_period = INFINITY,
        .names = g_string_chunk_new(1 << 16),
        .region_names = g_new0(const char *, trace->regions->len + 1),
        .stacks = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct folded_stack)), 1),
        .path = g_ptr_array_new(),
    };
    FILE *out = reader_visit(request->reader, &visitor, &folding, error)
                    ? destination_open(request->output, error)
                    : NULL;
    if (out)
        print_stacks(&folding, out);
    g_string_chunk_free(folding.names);
    g_free(folding.region_names);
    g_array_unref(folding.stacks);
    g_ptr_array_unref(folding.path);
    pair_map_clear(&folding.callees);
    pair_map_clear(&folding.contexts);
    return out && destination_close(out, request->output, error);
}
