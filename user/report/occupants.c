#include "report/occupants.h"

#include <inttypes.h>

#include "base/pair_map.h"
#include "format/kernel_names.h"
#include "report/sweep.h"

struct occupants {
    struct pair_map places;      /* by host and CPU, from 1 */
    GHashTable *hosts_with_cpus; /* their CPUs' own timelines also name tasks that were not recorded */
    GArray *stretches;
};

/* A thread comes back to a CPU again and again, and its sweep there goes on. */
struct visit {
    struct sweep sweep;
    uint32_t location; /* plus one */
};

struct walk {
    struct occupants *occupants;
    GStringChunk *texts;
    occupant_observer observe;
    void *observer;
    struct visit *visits; /* by place */
    const struct trace_location *location;
    bool follows_threads;
    const char *task;
    int32_t cpu;
    bool is_running;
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

static void run_until(struct walk *walk, uint64_t time)
{
    uint64_t from = walk->since;
    walk->since = time;
    if (!walk->is_running || walk->cpu == TRACE_ABSENT || time == from)
        return;
    uint32_t *place =
        pair_map_claim(&walk->occupants->places, (uintptr_t)walk->location->host, (uint32_t)walk->cpu);
    *place = *place ? *place : UINT32_MAX;
    if (*place == UINT32_MAX)
        return;
    struct visit *visit = &walk->visits[*place];
    if (visit->location != walk->location->index + 1)
        sweep_start(&visit->sweep, walk->occupants->stretches, *place);
    visit->location = walk->location->index + 1;
    sweep_to(&visit->sweep, from, time);
    for (guint i = 0; i < visit->sweep.open->len; i++) {
        const struct stretch *stretch = visit->sweep.open->pdata[i];
        walk->observe(walk->observer, stretch->account, walk->task, stretch_overlap(stretch, from, time));
    }
}

static void on_location(void *self, const struct trace_location *location)
{
    struct walk *walk = self;
    walk->location = location;
    walk->follows_threads = !g_hash_table_contains(walk->occupants->hosts_with_cpus, location->host);
    walk->cpu = location->cpu;
    walk->is_running = false;
}

static void on_thread_begin(void *self, uint64_t time, const struct trace_thread *thread)
{
    struct walk *walk = self;
    if (!walk->follows_threads)
        return;
    g_autofree char *name = g_strdup_printf("%s (%" PRId64 ")", thread->comm, thread->tid);
    walk->task = g_string_chunk_insert_const(walk->texts, name);
    walk->cpu = TRACE_ABSENT;
    walk->is_running = true;
    walk->since = time;
}

static void on_thread_end(void *self, uint64_t time, G_GNUC_UNUSED const struct trace_thread_end *end)
{
    run_until(self, time);
    ((struct walk *)self)->is_running = false;
}

static void pass_region(struct walk *walk, uint64_t time, const struct trace_region *region, bool enters)
{
    bool is_task = walk->location->cpu != TRACE_ABSENT && g_str_equal(region->binary, TASKS_GROUP);
    if (!is_task && !(walk->follows_threads && walk->task && region->state != THREAD_RUNNING))
        return;
    run_until(walk, time);
    walk->is_running = is_task == enters;
    if (is_task && enters)
        walk->task = g_string_chunk_insert_const(walk->texts, region->name);
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    pass_region(self, time, context->region, true);
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    pass_region(self, time, context->region, false);
}

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct walk *walk = self;
    int32_t cpu = 0;
    if (walk->follows_threads && metric_gives_cpu(metric, values, &cpu)) {
        run_until(walk, time);
        walk->cpu = cpu;
    }
}

bool occupants_find(struct occupants *occupants, struct reader *reader, GStringChunk *texts,
                    occupant_observer observe, void *observer, GError **error)
{
    static const struct trace_visitor visitor = {.location_begin = on_location,
                                                 .thread_begin = on_thread_begin,
                                                 .thread_end = on_thread_end,
                                                 .enter = on_enter,
                                                 .leave = on_leave,
                                                 .metric = on_metric};
    if (occupants->stretches->len == 0)
        return true;
    stretches_sort(occupants->stretches);
    size_t visit_count = occupants->places.used + 1;
    struct walk walk = {.occupants = occupants,
                        .texts = texts,
                        .observe = observe,
                        .observer = observer,
                        .visits = g_new0(struct visit, visit_count)};
    bool is_read = reader_visit(reader, &visitor, &walk, error);
    for (size_t i = 0; i < visit_count; i++)
        sweep_clear(&walk.visits[i].sweep);
    g_free(walk.visits);
    return is_read;
}
