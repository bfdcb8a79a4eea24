#include "archive/timeline_states.h"

#define TASKS_GROUP "[tasks]"

struct timeline_thread *timeline_find_thread(const struct timeline *timeline, uint64_t kernel_tid)
{
    return g_hash_table_lookup(timeline->live_threads, GUINT_TO_POINTER((uint32_t)kernel_tid));
}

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

/* `first` has been there since the start, if nothing is known of the CPU yet. */
static void settle_cpu(struct timeline *timeline, struct timeline_cpu *cpu, uint32_t first)
{
    if (cpu->known)
        return;
    cpu->known = true;
    cpu->context = first;
    if (first != NO_REFERENCE)
        track_add(timeline->store, &cpu->track,
                  (struct track_event){timeline->session->start, TRACK_ENTER, first, 0});
}

static void occupy(struct timeline *timeline, struct timeline_cpu *cpu, uint32_t context)
{
    settle_cpu(timeline, cpu, context);
    if (cpu->context == context)
        return;
    if (cpu->context != NO_REFERENCE)
        track_add(timeline->store, &cpu->track,
                  (struct track_event){timeline->now, TRACK_LEAVE, cpu->context, 0});
    if (context != NO_REFERENCE)
        track_add(timeline->store, &cpu->track, (struct track_event){timeline->now, TRACK_ENTER, context, 0});
    cpu->context = context;
}

static void place_thread(struct timeline *timeline, struct timeline_thread *thread, uint32_t cpu,
                         uint64_t time)
{
    if (cpu == NO_CPU || cpu == thread->cpu)
        return;
    thread->cpu = cpu;
    track_add(timeline->store, &thread->track, (struct track_event){time, TRACK_CPU, cpu, 0});
}

/* `state` has been the thread's since its beginning, if none is known yet. */
static void settle(struct timeline *timeline, struct timeline_thread *thread, enum task_state state,
                   uint32_t cpu)
{
    if (thread->state_known)
        return;
    uint32_t reported_cpu = thread->cpu;
    thread->state_known = true;
    thread->state = state;
    thread->cpu = NO_CPU;
    if (state == STATE_RUNNING)
        place_thread(timeline, thread, cpu == NO_CPU ? reported_cpu : cpu, thread->begin);
}

static uint32_t state_context(struct timeline *timeline, enum task_state state)
{
    static const char *const names[] = {
        [STATE_RUNNABLE] = "[runnable]", [STATE_SLEEPING] = "[sleeping]", [STATE_BLOCKED] = "[blocked]"};
    return root_context(timeline, &timeline->state_contexts[state], names[state], "[scheduler]");
}

/* A wait is written as late as can be, because the next event may show that it was another. */
static void enter_wait(struct timeline *timeline, struct timeline_thread *thread)
{
    if (thread->state == STATE_RUNNING || thread->entered)
        return;
    thread->entered = true;
    track_add(timeline->store, &thread->track,
              (struct track_event){thread->since, TRACK_ENTER, state_context(timeline, thread->state), 0});
}

static void change_state(struct timeline *timeline, struct timeline_thread *thread, enum task_state state,
                         uint32_t waker)
{
    enter_wait(timeline, thread);
    if (thread->state != STATE_RUNNING)
        track_add(
            timeline->store, &thread->track,
            (struct track_event){timeline->now, TRACK_LEAVE, state_context(timeline, thread->state), waker});
    thread->state = state;
    thread->since = timeline->now;
    thread->entered = false;
}

static void resume(struct timeline *timeline, struct timeline_thread *thread, uint32_t cpu)
{
    /* It runs without a wake-up: that, or a signal, came while it was still leaving the CPU. */
    if (thread->state != STATE_RUNNING && !thread->entered)
        thread->state = STATE_RUNNABLE;
    change_state(timeline, thread, STATE_RUNNING, 0);
    place_thread(timeline, thread, cpu, timeline->now);
}

void states_read_switch(struct timeline *timeline, const struct journal_entry *entry)
{
    struct timeline_cpu *cpu = timeline_find_cpu(timeline, entry->cpu);
    struct timeline_thread *from = timeline_find_thread(timeline, entry_field(entry, SCHED_FROM));
    struct timeline_thread *to = timeline_find_thread(timeline, entry_field(entry, SCHED_TO));
    uint64_t state = entry_field(entry, SCHED_STATE);
    cpu->switched_at = timeline->now;
    if (timeline->session->cpu_timelines) {
        if (!cpu->known)
            settle_cpu(timeline, cpu, occupant_context(timeline, entry_field(entry, SCHED_FROM), from));
        occupy(timeline, cpu, occupant_context(timeline, entry_field(entry, SCHED_TO), to));
    }
    if (from && from->process) {
        settle(timeline, from, STATE_RUNNING, entry->cpu);
        place_thread(timeline, from, from->state == STATE_RUNNING ? entry->cpu : NO_CPU, timeline->now);
        /* An exit is seen here only when the thread's end was lost. */
        change_state(timeline, from, state > STATE_RUNNING && state < STATE_EXITED ? state : STATE_SLEEPING,
                     0);
    }
    if (to && to->process) {
        settle(timeline, to, STATE_RUNNABLE, NO_CPU);
        resume(timeline, to, entry->cpu);
    }
}

void states_read_offline(struct timeline *timeline, const struct journal_entry *entry)
{
    states_read_switch(timeline, &(struct journal_entry){
                                     .cpu = (uint16_t)entry_field(entry, OFFLINE_CPU),
                                     ENTRY_FIELDS([SCHED_FROM] = entry_field(entry, OFFLINE_LAST_TID),
                                                  [SCHED_TO] = TID_IDLE, [SCHED_STATE] = STATE_SLEEPING),
                                 });
}

void states_read_wake(struct timeline *timeline, const struct journal_entry *entry)
{
    struct timeline_thread *thread = timeline_find_thread(timeline, entry_field(entry, SCHED_TO));
    const struct timeline_thread *waker = timeline_find_thread(timeline, entry_field(entry, SCHED_FROM));
    if (!thread || !thread->process)
        return;
    settle(timeline, thread, thread->state == STATE_BLOCKED ? STATE_BLOCKED : STATE_SLEEPING, NO_CPU);
    if (thread->state == STATE_SLEEPING || thread->state == STATE_BLOCKED)
        change_state(timeline, thread, STATE_RUNNABLE, waker ? waker->tid : 0);
}

/* Only a hint: it was read a moment after the start, and a first event knows better. */
void states_read_initial(struct timeline *timeline, const struct journal_entry *entry)
{
    struct timeline_thread *thread = timeline_find_thread(timeline, entry_field(entry, STATE_TID));
    uint64_t state = entry_field(entry, STATE_VALUE);
    uint32_t cpu = (uint16_t)entry_field(entry, STATE_CPU);
    if (state >= STATE_EXITED || !timeline->session->scheduling)
        return;
    if (thread && !thread->state_known) {
        thread->state = (uint8_t)state;
        thread->cpu = cpu;
    }
    if (state == STATE_RUNNING && timeline->session->cpu_timelines &&
        !timeline_find_cpu(timeline, cpu)->known)
        timeline_find_cpu(timeline, cpu)->context = occupant_context(timeline, TID_OTHER, thread);
}

void states_saw_running(struct timeline *timeline, struct timeline_thread *thread, uint32_t cpu)
{
    settle(timeline, thread, STATE_RUNNING, cpu);
    struct timeline_cpu *place = cpu == NO_CPU ? NULL : timeline_find_cpu(timeline, cpu);
    /* The switch is reported a little before it happens. */
    if (place && thread->state != STATE_RUNNING && !thread->entered && thread->cpu == cpu &&
        thread->since >= place->switched_at) {
        thread->since = timeline->now;
        return;
    }
    resume(timeline, thread, cpu);
    if (place && timeline->session->cpu_timelines)
        occupy(timeline, place, occupant_context(timeline, TID_OTHER, thread));
}

void states_saw_idle(struct timeline *timeline, struct timeline_cpu *cpu)
{
    settle_cpu(timeline, cpu, NO_REFERENCE);
}

void states_add_event(struct timeline *timeline, struct timeline_thread *thread, struct track_event event)
{
    settle(timeline, thread, thread->state, NO_CPU);
    if (thread->since < timeline->now)
        enter_wait(timeline, thread);
    track_add(timeline->store, &thread->track, event);
}

void states_end_thread(struct timeline *timeline, struct timeline_thread *thread)
{
    if (thread->process) {
        settle(timeline, thread, thread->exit_status >= 0 ? STATE_RUNNING : thread->state, NO_CPU);
        change_state(timeline, thread, STATE_RUNNING, 0);
    }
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

void states_end_cpu(struct timeline *timeline, struct timeline_cpu *cpu)
{
    settle_cpu(timeline, cpu, cpu->context);
    occupy(timeline, cpu, NO_REFERENCE);
}
