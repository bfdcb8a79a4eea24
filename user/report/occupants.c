#include "report/occupants.h"

#include <inttypes.h>

#include "base/pair_map.h"
#include "format/kernel_names.h"
#include "report/sweep.h"
#include "trace/walker.h"

struct occupants {
    struct pair_map places;      /* by host and CPU, from 1 */
    GHashTable *hosts_with_cpus; /* their CPUs' own timelines also name tasks that were not recorded */
    GArray *stretches;
};

/* A thread comes back to a CPU again and again, and its sweep there goes on. */
struct occupant_visit {
    struct sweep sweep;
    uint32_t location; /* plus one */
};

struct occupant_walk {
    struct occupants *occupants;
    GStringChunk *texts;
    occupant_observer observe;
    void *observer;
    struct occupant_visit *visits; /* by place */
    const char *task;              /* the thread, or the one on the CPU, that is being followed; or NULL */
    uint64_t since;
};

struct occupants *occupants_new(const struct trace *trace)
{
    struct occupants *occupants = g_new0(struct occupants, 1);
    occupants->hosts_with_cpus = g_hash_table_new(NULL, NULL);
    occupants->stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
    for (guint i = 0; i < trace->locations->len; i++) {
        const struct trace_location *location = trace->locations->pdata[i];
        if (location->cpu != TRACE_ABSENT)
            g_hash_table_add(occupants->hosts_with_cpus, (void *)location->host);
    }
    return occupants;
}

void occupants_free(struct occupants *occupants)
{
    pair_map_clear(&occupants->places);
    g_hash_table_unref(occupants->hosts_with_cpus);
    g_array_unref(occupants->stretches);
    g_free(occupants);
}

void occupants_ask(struct occupants *occupants, const char *host, uint32_t cpu, struct stretch stretch)
{
    uint32_t *place = pair_map_claim(&occupants->places, (uintptr_t)host, cpu);
    if (!*place)
        *place = (uint32_t)occupants->places.used;
    stretch.place = *place;
    g_array_append_val(occupants->stretches, stretch);
}

static void run_until(struct occupant_walk *walk, const struct walker *walker)
{
    uint64_t from = walk->since;
    uint64_t time = walk->since = walker->time;
    int32_t cpu = walker->location->cpu != TRACE_ABSENT ? walker->location->cpu : walker->cpu;
    if (!walk->task || walker->wait || cpu == TRACE_ABSENT || time == from)
        return;
    uint32_t *place =
        pair_map_claim(&walk->occupants->places, (uintptr_t)walker->location->host, (uint32_t)cpu);
    *place = *place ? *place : UINT32_MAX;
    if (*place == UINT32_MAX)
        return;
    struct occupant_visit *visit = &walk->visits[*place];
    if (visit->location != walker->location->index + 1)
        sweep_start(&visit->sweep, walk->occupants->stretches, *place);
    visit->location = walker->location->index + 1;
    sweep_to(&visit->sweep, from, time);
    for (guint i = 0; i < visit->sweep.open->len; i++) {
        const struct stretch *stretch = visit->sweep.open->pdata[i];
        walk->observe(walk->observer, stretch->account, walk->task, stretch_overlap(stretch, from, time));
    }
}

static void on_location_begin(void *self, G_GNUC_UNUSED const struct walker *walker)
{
    ((struct occupant_walk *)self)->task = NULL;
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct occupant_walk *walk = self;
    if (g_hash_table_contains(walk->occupants->hosts_with_cpus, walker->location->host))
        return;
    g_autofree char *name = g_strdup_printf("%s (%" PRId64 ")", walker->thread.comm, walker->thread.tid);
    walk->task = g_string_chunk_insert_const(walk->texts, name);
    walk->since = walker->time;
}

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    run_until(self, walker);
    ((struct occupant_walk *)self)->task = NULL;
}

static void on_state_change(void *self, const struct walker *walker,
                            G_GNUC_UNUSED const struct trace_context *wait)
{
    run_until(self, walker);
}

static void on_cpu_change(void *self, const struct walker *walker, G_GNUC_UNUSED int32_t cpu)
{
    run_until(self, walker);
}

static void pass_task(struct occupant_walk *walk, const struct walker *walker,
                      const struct trace_region *region, bool enters)
{
    if (walker->location->cpu == TRACE_ABSENT || !g_str_equal(region->binary, TASKS_GROUP))
        return;
    run_until(walk, walker);
    walk->task = enters ? g_string_chunk_insert_const(walk->texts, region->name) : NULL;
}

static void on_call_enter(void *self, const struct walker *walker, const struct trace_context *context)
{
    pass_task(self, walker, context->region, true);
}

static void on_call_leave(void *self, const struct walker *walker, const struct walker_call *call)
{
    pass_task(self, walker, call->context->region, false);
}

bool occupants_find(struct occupants *occupants, struct reader *reader, GStringChunk *texts,
                    occupant_observer observe, void *observer, GError **error)
{
    static const struct walker_visitor visitor = {.location_begin = on_location_begin,
                                                  .thread_begin = on_thread_begin,
                                                  .thread_end = on_thread_end,
                                                  .state_change = on_state_change,
                                                  .cpu_change = on_cpu_change,
                                                  .call_enter = on_call_enter,
                                                  .call_leave = on_call_leave};
    if (occupants->stretches->len == 0)
        return true;
    stretches_sort(occupants->stretches);
    size_t visit_count = occupants->places.used + 1;
    struct occupant_walk walk = {.occupants = occupants,
                                 .texts = texts,
                                 .observe = observe,
                                 .observer = observer,
                                 .visits = g_new0(struct occupant_visit, visit_count)};
    bool is_read = walker_run(reader, WHOLE_ARCHIVE, &visitor, &walk, error);
    for (size_t i = 0; i < visit_count; i++)
        sweep_clear(&walk.visits[i].sweep);
    g_free(walk.visits);
    return is_read;
}
