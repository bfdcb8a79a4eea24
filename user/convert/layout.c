#include "convert/layout.h"

#include <stdlib.h>

#include "format/mpi_names.h"

enum {
    SHARED_RESERVE = 100, /* left to the short processes, when some must share */
};

struct process_plan {
    const struct timeline_process *process;
    GPtrArray *threads;
    guint lanes_needed;
    bool pooled;
    uint32_t group;
};

static int compare_lane_ends(const void *one, const void *other, G_GNUC_UNUSED void *context)
{
    const GPtrArray *lanes[] = {one, other};
    const struct timeline_thread *first = lanes[0]->pdata[lanes[0]->len - 1];
    const struct timeline_thread *second = lanes[1]->pdata[lanes[1]->len - 1];
    return (first->end > second->end) - (first->end < second->end);
}

/* The fewest lanes in which no two threads overlap; without `share`, one for each. */
static GPtrArray *sort_into_lanes(const GPtrArray *threads, bool share)
{
    GPtrArray *lanes = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GSequence) by_end = g_sequence_new(NULL);
    for (guint i = 0; i < threads->len; i++) {
        struct timeline_thread *thread = threads->pdata[i];
        GSequenceIter *earliest = g_sequence_get_begin_iter(by_end);
        GPtrArray *lane = g_sequence_iter_is_end(earliest) ? NULL : g_sequence_get(earliest);
        if (lane && ((struct timeline_thread *)lane->pdata[lane->len - 1])->end <= thread->begin) {
            g_sequence_remove(earliest);
        } else {
            lane = g_ptr_array_new();
            g_ptr_array_add(lanes, lane);
        }
        g_ptr_array_add(lane, thread);
        if (share)
            g_sequence_insert_sorted(by_end, lane, compare_lane_ends, NULL);
    }
    return lanes;
}

static uint64_t lifetime(const struct process_plan *plan)
{
    return plan->process->end - plan->process->begin;
}

static int compare_lifetimes(const void *one, const void *other)
{
    uint64_t first = lifetime(*(struct process_plan *const *)one);
    uint64_t second = lifetime(*(struct process_plan *const *)other);
    return (first > second) - (first < second);
}

/* Processes that live for half the recording overlap each other, so sharing would gain nothing. */
static void pool_short_processes(struct process_plan *plans, guint count, uint64_t length)
{
    g_autoptr(GPtrArray) by_lifetime = g_ptr_array_new();
    guint locations = 0;
    for (guint i = 0; i < count; i++) {
        g_autoptr(GPtrArray) lanes = sort_into_lanes(plans[i].threads, true);
        plans[i].lanes_needed = lanes->len;
        locations += lanes->len;
        g_ptr_array_add(by_lifetime, &plans[i]);
    }
    if (locations <= OWN_LOCATIONS_MAX)
        return;
    g_ptr_array_sort(by_lifetime, compare_lifetimes);
    for (guint i = 0; i < count && locations > OWN_LOCATIONS_MAX - SHARED_RESERVE; i++) {
        struct process_plan *plan = by_lifetime->pdata[i];
        if (lifetime(plan) >= length / 2)
            break;
        if (plan->process->global_rank != NO_REFERENCE)
            continue;
        plan->pooled = true;
        locations -= plan->lanes_needed;
    }
}

static uint32_t add_group(struct layout *layout, uint32_t name, uint32_t creator, uint32_t cpu)
{
    g_array_append_val(layout->groups, ((struct layout_group){name, creator, cpu, 0, false}));
    return layout->groups->len - 1;
}

static void add_locations(struct layout *layout, struct catalog *catalog, const GPtrArray *threads,
                          bool share, const char *shared_name)
{
    g_autoptr(GPtrArray) lanes = sort_into_lanes(threads, share);
    unsigned shared = 0;
    for (guint i = 0; i < lanes->len; i++) {
        GPtrArray *lane = lanes->pdata[i];
        const struct timeline_thread *first = lane->pdata[0];
        uint32_t name =
            lane->len == 1
                ? catalog_format(catalog, "%s (%u)", (char *)catalog->strings->pdata[first->comm], first->tid)
                : catalog_format(catalog, "%s (shared %u)", shared_name, ++shared);
        g_array_append_val(layout->locations, ((struct layout_location){.name = name,
                                                                        .group = layout->groups->len - 1,
                                                                        .threads = g_ptr_array_ref(lane)}));
    }
}

static void add_processes(struct layout *layout, const struct timeline *timeline, struct process_plan *plans,
                          bool share)
{
    struct catalog *catalog = timeline->catalog;
    for (struct process_plan *plan = plans; plan < plans + timeline->processes->len; plan++) {
        const struct timeline_process *process = plan->process;
        const char *comm = catalog->strings->pdata[process->comm];
        plan->group = NO_REFERENCE;
        if (plan->pooled)
            continue;
        plan->group =
            add_group(layout, catalog_format(catalog, "%s (%u)", comm, process->pid),
                      process->parent ? plans[process->parent->number].group : NO_REFERENCE, NO_REFERENCE);
        g_array_index(layout->groups, struct layout_group, plan->group).container = process->container;
        if (process->global_rank != NO_REFERENCE)
            g_array_index(layout->global_rank_locations, uint64_t, process->global_rank) =
                layout->locations->len;
        add_locations(layout, catalog, plan->threads, share, comm);
    }
    g_autoptr(GPtrArray) pooled = g_ptr_array_new();
    for (guint i = 0; i < timeline->threads->len; i++) {
        struct timeline_thread *thread = timeline->threads->pdata[i];
        if (thread->process && plans[thread->process->number].pooled)
            g_ptr_array_add(pooled, thread);
    }
    if (pooled->len) {
        add_group(layout, catalog_string(catalog, "[short processes]"), NO_REFERENCE, NO_REFERENCE);
        add_locations(layout, catalog, pooled, true, "[short processes]");
    }
}

static void add_cpus(struct layout *layout, const struct timeline *timeline)
{
    const GArray *places = timeline->session->cpus;
    for (guint i = 0; i < places->len; i++) {
        uint32_t number = g_array_index(places, struct cpu_place, i).number;
        uint32_t name = catalog_format(timeline->catalog, "cpu %u", number);
        const struct timeline_cpu *cpu = timeline->cpus->pdata[number];
        struct layout_location location = {
            name, add_group(layout, name, NO_REFERENCE, i), g_ptr_array_new(), &cpu->track, 0, false};
        g_array_append_val(layout->locations, location);
    }
}

static int compare_place_groups(const void *one, const void *other)
{
    uint32_t first = (*(const struct timeline_place *const *)one)->group;
    uint32_t second = (*(const struct timeline_place *const *)other)->group;
    return (first > second) - (first < second);
}

static void add_places(struct layout *layout, const struct timeline *timeline)
{
    g_autoptr(GPtrArray) by_group = g_ptr_array_new();
    g_ptr_array_extend(by_group, timeline->places, NULL, NULL);
    g_ptr_array_sort(by_group, compare_place_groups);
    layout->place_locations = g_new(uint32_t, by_group->len + 1);
    for (guint i = 0; i < by_group->len; i++) {
        const struct timeline_place *place = by_group->pdata[i];
        if (i == 0 || compare_place_groups(&by_group->pdata[i - 1], &by_group->pdata[i]) != 0)
            add_group(layout, place->group, NO_REFERENCE, NO_REFERENCE);
        layout->place_locations[place->number] = layout->locations->len;
        struct layout_location location = {place->name,
                                           layout->groups->len - 1,
                                           g_ptr_array_new(),
                                           &place->track,
                                           0,
                                           place->type == OTF2_LOCATION_TYPE_METRIC};
        g_array_append_val(layout->locations, location);
    }
}

static uint64_t add_placeholder(struct layout *layout, uint32_t name)
{
    uint32_t group = add_group(layout, name, NO_REFERENCE, NO_REFERENCE);
    g_array_index(layout->groups, struct layout_group, group).is_placeholder = true;
    struct layout_location location = {.name = name, .group = group, .threads = g_ptr_array_new()};
    return g_array_append_val(layout->locations, location)->len - 1;
}

static void add_absent_ranks(struct layout *layout, const struct timeline *timeline,
                             const struct mpi_job *job)
{
    uint32_t absent = 0;
    for (uint32_t rank = 0; rank < job->size; rank++)
        absent += !mpi_global_rank_at(&timeline->ranks, job->first_global_rank + rank)->process;
    uint64_t shared = absent > OWN_PLACEHOLDERS_MAX
                          ? add_placeholder(layout, catalog_string(timeline->catalog, OTHER_RANKS))
                          : 0;
    for (uint32_t rank = 0; rank < job->size; rank++)
        if (!mpi_global_rank_at(&timeline->ranks, job->first_global_rank + rank)->process)
            g_array_index(layout->global_rank_locations, uint64_t, job->first_global_rank + rank) =
                absent > OWN_PLACEHOLDERS_MAX
                    ? shared
                    : add_placeholder(layout, catalog_format(timeline->catalog, "rank %u", rank));
}

static void add_placeholders(struct layout *layout, const struct timeline *timeline)
{
    for (guint job = 0; job < timeline->ranks.jobs->len; job++)
        add_absent_ranks(layout, timeline, mpi_job_at(&timeline->ranks, job));
    if (mpi_ranks_have_unknown_member(&timeline->ranks)) {
        uint64_t unknown = add_placeholder(layout, catalog_string(timeline->catalog, UNKNOWN_RANK));
        g_array_append_val(layout->global_rank_locations, unknown);
    }
}

void layout_init(struct layout *layout, const struct timeline *timeline)
{
    layout->groups = g_array_new(FALSE, FALSE, sizeof(struct layout_group));
    layout->locations = g_array_new(FALSE, FALSE, sizeof(struct layout_location));
    layout->global_rank_locations =
        g_array_set_size(g_array_new(FALSE, FALSE, sizeof(uint64_t)), timeline->ranks.global_ranks->len);
    guint count = timeline->processes->len;
    struct process_plan *plans = g_new0(struct process_plan, count + 1);
    for (guint i = 0; i < count; i++)
        plans[i] =
            (struct process_plan){.process = timeline->processes->pdata[i], .threads = g_ptr_array_new()};
    guint thread_count = 0;
    for (guint i = 0; i < timeline->threads->len; i++) {
        struct timeline_thread *thread = timeline->threads->pdata[i];
        if (thread->process) {
            g_ptr_array_add(plans[thread->process->number].threads, thread);
            thread_count++;
        }
    }
    bool share = thread_count > OWN_LOCATIONS_MAX;
    if (share)
        pool_short_processes(plans, count, timeline->session->end - timeline->session->start);
    add_processes(layout, timeline, plans, share);
    layout->process_groups = g_new(uint32_t, count + 1);
    for (guint i = 0; i < count; i++)
        layout->process_groups[i] = plans[i].pooled ? layout->groups->len - 1 : plans[i].group;
    /* OTF2's readers refuse an archive without any location. */
    if (timeline->shows_cpus || thread_count == 0)
        add_cpus(layout, timeline);
    add_places(layout, timeline);
    add_placeholders(layout, timeline);
    for (guint i = 0; i < count; i++)
        g_ptr_array_unref(plans[i].threads);
    g_free(plans);
}

void layout_clear(struct layout *layout)
{
    for (guint i = 0; i < layout->locations->len; i++)
        g_ptr_array_unref(g_array_index(layout->locations, struct layout_location, i).threads);
    g_array_unref(layout->locations);
    g_array_unref(layout->groups);
    g_free(layout->process_groups);
    g_free(layout->place_locations);
    g_array_unref(layout->global_rank_locations);
}
