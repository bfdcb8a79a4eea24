#include "convert/timeline.h"
#include "format/kernel_names.h"

struct timeline_cpu *timeline_find_cpu(struct timeline *timeline, uint32_t number)
{
    if (number >= timeline->cpus->len)
        g_ptr_array_set_size(timeline->cpus, (int)number + 1);
    if (!timeline->cpus->pdata[number])
        timeline->cpus->pdata[number] =
            g_memdup2(&(struct timeline_cpu){.context = NO_REFERENCE}, sizeof(struct timeline_cpu));
    return timeline->cpus->pdata[number];
}

static uint32_t root_context(struct timeline *timeline, uint32_t *kept, const char *name, const char *group)
{
    if (*kept == NO_REFERENCE)
        *kept = catalog_context(timeline->catalog, NO_REFERENCE,
                                catalog_artificial_site(timeline->catalog, name, group));
    return *kept;
}

static uint32_t occupant_context(struct timeline *timeline, uint64_t kernel_tid,
                                 struct timeline_thread *thread)
{
    if (thread)
        return root_context(timeline, &thread->cpu_context, NULL, TASKS_GROUP);
    return kernel_tid == TID_IDLE ? NO_REFERENCE
                                  : root_context(timeline, &timeline->other_context, "[other]", TASKS_GROUP);
}

static void append(struct timeline *timeline, struct timeline_cpu *cpu, struct track_event event)
{
    event.time = MAX(event.time, cpu->track.last_time);
    track_add(timeline->store, &cpu->track, event);
}

static void release_held(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t until)
{
    guint count = 0;
    for (; count < cpu->held->len && g_array_index(cpu->held, struct track_event, count).time <= until;
         count++)
        append(timeline, cpu, g_array_index(cpu->held, struct track_event, count));
    if (count == cpu->held->len)
        g_clear_pointer(&cpu->held, g_array_unref);
    else if (count)
        g_array_remove_range(cpu->held, 0, count);
}

static void catch_up(struct timeline_cpu *cpu, bool switching)
{
    void (*before_next)(void *, struct timeline_cpu *, bool) = cpu->before_next;
    cpu->before_next = NULL;
    if (before_next)
        before_next(cpu->before_next_context, cpu, switching);
}

static void add(struct timeline *timeline, struct timeline_cpu *cpu, struct track_event event)
{
    if (cpu->held)
        release_held(timeline, cpu, event.time);
    append(timeline, cpu, event);
}

void cpus_add_event(struct timeline *timeline, struct timeline_cpu *cpu, struct track_event event)
{
    if (cpu->known && !cpu->before_next) {
        add(timeline, cpu, event);
        return;
    }
    if (!cpu->held)
        cpu->held = g_array_new(FALSE, FALSE, sizeof event);
    g_array_append_val(cpu->held, event);
}

void cpus_add_attribute(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t time,
                        uint32_t attribute, uint64_t value)
{
    add(timeline, cpu, (struct track_event){time, TRACK_ATTRIBUTE, attribute, value});
}

static uint32_t innermost_pending(struct timeline *timeline, const struct timeline_cpu *cpu)
{
    if (cpu->depth)
        return cpu->activities[cpu->depth - 1].pending;
    if (cpu->context == NO_REFERENCE)
        return NO_REFERENCE;
    uint32_t site = catalog_context_at(timeline->catalog, cpu->context)->site;
    return nesting_add(&timeline->nesting,
                       (struct pending_context){NO_REFERENCE, NO_REFERENCE, site, PENDING_KERNEL});
}

void cpus_enter(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t time, uint64_t key,
                uint32_t site)
{
    uint32_t pending =
        nesting_add(&timeline->nesting, (struct pending_context){innermost_pending(timeline, cpu),
                                                                 NO_REFERENCE, site, PENDING_KERNEL});
    cpu->activities[cpu->depth++] = (struct cpu_activity){key, pending};
    add(timeline, cpu, (struct track_event){time, TRACK_PENDING_ENTER, pending, 0});
}

void cpus_leave(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t time, uint32_t depth)
{
    while (cpu->depth > depth)
        add(timeline, cpu,
            (struct track_event){time, TRACK_PENDING_LEAVE, cpu->activities[--cpu->depth].pending, 0});
}

/* `first` has been there since the start, if nothing is known of the CPU yet. */
static void settle_cpu(struct timeline *timeline, struct timeline_cpu *cpu, uint32_t first)
{
    if (cpu->known)
        return;
    cpu->known = true;
    cpu->context = first;
    if (first != NO_REFERENCE)
        add(timeline, cpu, (struct track_event){timeline->session->start, TRACK_ENTER, first, 0});
}

static void occupy(struct timeline *timeline, struct timeline_cpu *cpu, uint32_t context)
{
    settle_cpu(timeline, cpu, context);
    if (cpu->context == context)
        return;
    catch_up(cpu, true);
    cpus_leave(timeline, cpu, timeline->now, 0);
    if (cpu->context != NO_REFERENCE)
        add(timeline, cpu, (struct track_event){timeline->now, TRACK_LEAVE, cpu->context, 0});
    if (context != NO_REFERENCE)
        add(timeline, cpu, (struct track_event){timeline->now, TRACK_ENTER, context, 0});
    cpu->context = context;
}

void cpus_switch(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t from_tid,
                 struct timeline_thread *from, uint64_t to_tid, struct timeline_thread *to)
{
    cpu->switched_at = timeline->now;
    if (!timeline->session->cpu_timelines)
        return;
    if (!cpu->known)
        settle_cpu(timeline, cpu, occupant_context(timeline, from_tid, from));
    occupy(timeline, cpu, occupant_context(timeline, to_tid, to));
}

void cpus_settle(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t kernel_tid)
{
    if (cpu->known)
        return;
    settle_cpu(timeline, cpu,
               timeline->session->cpu_timelines
                   ? occupant_context(timeline, kernel_tid, timeline_find_thread(timeline, kernel_tid))
                   : NO_REFERENCE);
}

void cpus_found_running(struct timeline *timeline, struct timeline_cpu *cpu, struct timeline_thread *thread)
{
    if (timeline->session->cpu_timelines && !cpu->known)
        cpu->context = occupant_context(timeline, TID_OTHER, thread);
}

void cpus_saw_running(struct timeline *timeline, struct timeline_cpu *cpu, struct timeline_thread *thread)
{
    if (timeline->session->cpu_timelines)
        occupy(timeline, cpu, occupant_context(timeline, TID_OTHER, thread));
}

void cpus_saw_idle(struct timeline *timeline, struct timeline_cpu *cpu)
{
    settle_cpu(timeline, cpu, NO_REFERENCE);
}

bool cpus_add_sample(struct timeline *timeline, struct timeline_cpu *cpu, struct track_event sample)
{
    cpus_saw_idle(timeline, cpu);
    if (cpu->context != NO_REFERENCE)
        return false;
    catch_up(cpu, false);
    if (cpu->depth) {
        sample.kind = TRACK_PENDING_SAMPLE;
        sample.subject =
            nesting_add_sample(&timeline->nesting, innermost_pending(timeline, cpu), sample.subject);
    }
    add(timeline, cpu, sample);
    return true;
}

void cpus_end_thread(struct timeline *timeline, struct timeline_thread *thread)
{
    if (thread->cpu_context == NO_REFERENCE)
        return;
    /* One that exits is switched out at once; one that leaves the scope runs on as another. */
    struct timeline_cpu *cpu = thread->cpu == NO_CPU ? NULL : timeline_find_cpu(timeline, thread->cpu);
    if (cpu && cpu->known && cpu->context == thread->cpu_context && thread->exit_status < 0 &&
        timeline->now < timeline->session->end)
        occupy(timeline, cpu, occupant_context(timeline, TID_OTHER, NULL));
    const struct catalog_context *context = catalog_context_at(timeline->catalog, thread->cpu_context);
    uint32_t name = catalog_format(timeline->catalog, "%s (%u)",
                                   (char *)timeline->catalog->strings->pdata[thread->comm], thread->tid);
    struct catalog_region *region =
        catalog_region_at(timeline->catalog, catalog_site_at(timeline->catalog, context->site)->region);
    region->name = region->linkage = name;
}

void cpus_end(struct timeline *timeline, struct timeline_cpu *cpu)
{
    settle_cpu(timeline, cpu, cpu->context);
    cpus_leave(timeline, cpu, timeline->now, 0);
    occupy(timeline, cpu, NO_REFERENCE);
    if (cpu->held)
        release_held(timeline, cpu, UINT64_MAX);
}
