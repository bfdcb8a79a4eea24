#include "convert/timeline_states.h"

#include "format/call_names.h"
#include "format/wait_names.h"

enum {
    HELD_MAX = 4096,
    /* A thread that is seen later than this after it left a CPU has come back unreported. */
    LONGEST_SWITCH_NS = 1000000
};

static void release_held(struct timeline *timeline, struct timeline_thread *thread, uint64_t until)
{
    guint count = 0;
    for (; thread->held && count < thread->held->len &&
           g_array_index(thread->held, struct track_event, count).time <= until;
         count++)
        track_add(timeline->store, &thread->track, g_array_index(thread->held, struct track_event, count));
    if (count)
        g_array_remove_range(thread->held, 0, count);
}

static void add(struct timeline *timeline, struct timeline_thread *thread, struct track_event event)
{
    if (thread->held)
        release_held(timeline, thread, event.time);
    track_add(timeline->store, &thread->track, event);
}

static void hold(struct timeline *timeline, struct timeline_thread *thread, struct track_event event)
{
    if (!thread->held)
        thread->held = g_array_new(FALSE, FALSE, sizeof event);
    if (thread->held->len >= HELD_MAX &&
        g_array_index(thread->held, struct track_event, thread->held->len - 1).time < event.time)
        release_held(timeline, thread, event.time);
    g_array_append_val(thread->held, event);
}

static void place_thread(struct timeline *timeline, struct timeline_thread *thread, uint32_t cpu,
                         uint64_t time)
{
    if (cpu == NO_CPU || cpu == thread->cpu)
        return;
    thread->cpu = cpu;
    add(timeline, thread, (struct track_event){time, TRACK_CPU, cpu, 0});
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
    if (state != STATE_RUNNING)
        return;
    place_thread(timeline, thread, cpu == NO_CPU ? reported_cpu : cpu, thread->begin);
    bursts_start_running(&thread->bursts, thread->begin);
}

static uint32_t state_context(struct timeline *timeline, enum task_state state)
{
    static const char *const names[] = {[STATE_RUNNABLE] = RUNNABLE_REGION,
                                        [STATE_SLEEPING] = SLEEPING_REGION,
                                        [STATE_BLOCKED] = BLOCKED_REGION};
    if (timeline->state_contexts[state] == NO_REFERENCE)
        timeline->state_contexts[state] =
            catalog_context(timeline->catalog, NO_REFERENCE,
                            catalog_artificial_site(timeline->catalog, names[state], "[scheduler]"));
    return timeline->state_contexts[state];
}

/* A wait is written as late as can be, because the next event may show that it was another. */
static void enter_wait(struct timeline *timeline, struct timeline_thread *thread)
{
    if (thread->state == STATE_RUNNING || thread->entered)
        return;
    thread->entered = true;
    uint32_t context = state_context(timeline, thread->state);
    uint32_t stack =
        timeline->now - thread->left_cpu_at >= timeline->wait_threshold ? thread->wait_stack : NO_REFERENCE;
    thread->wait_pending = NO_REFERENCE;
    if (thread->pending == NO_REFERENCE && stack == NO_REFERENCE) {
        add(timeline, thread, (struct track_event){thread->since, TRACK_ENTER, context, 0});
        return;
    }
    uint32_t site = catalog_context_at(timeline->catalog, context)->site;
    thread->wait_pending = nesting_add(
        &timeline->nesting, (struct pending_context){thread->pending, stack, site, PENDING_KERNEL});
    add(timeline, thread, (struct track_event){thread->since, TRACK_PENDING_ENTER, thread->wait_pending, 0});
}

static void change_state(struct timeline *timeline, struct timeline_thread *thread, enum task_state state,
                         uint32_t waker)
{
    enter_wait(timeline, thread);
    if (thread->state == STATE_RUNNING)
        thread->left_cpu_at = timeline->now;
    else if (thread->wait_pending == NO_REFERENCE)
        add(timeline, thread,
            (struct track_event){timeline->now, TRACK_LEAVE, state_context(timeline, thread->state), waker});
    else
        add(timeline, thread,
            (struct track_event){timeline->now, TRACK_PENDING_LEAVE, thread->wait_pending, waker});
    if (thread->state != STATE_RUNNING && state == STATE_RUNNING)
        thread->wait_stack = NO_REFERENCE;
    if (state == STATE_RUNNING)
        bursts_start_running(&thread->bursts, timeline->now);
    else
        bursts_stop_running(&thread->bursts, timeline);
    thread->state = state;
    thread->since = timeline->now;
    thread->entered = false;
}

static void resume(struct timeline *timeline, struct timeline_thread *thread, uint32_t cpu)
{
    /* Without any wake-up it did sleep: some kernels skip BPF at that too. */
    if (thread->state != STATE_RUNNING && !thread->entered && thread->was_woken_early)
        thread->state = STATE_RUNNABLE;
    thread->was_woken_early &= thread->state == STATE_RUNNING;
    change_state(timeline, thread, STATE_RUNNING, 0);
    place_thread(timeline, thread, cpu, timeline->now);
}

void states_read_switch(struct timeline *timeline, const struct journal_entry *entry)
{
    struct timeline_thread *from = timeline_find_thread(timeline, entry_field(entry, SCHED_FROM));
    struct timeline_thread *to = timeline_find_thread(timeline, entry_field(entry, SCHED_TO));
    uint64_t state = entry_field(entry, SCHED_STATE);
    /* Before the recording or the thread's part in it, no switch was due to be reported. */
    if (entry_field(entry, SCHED_WAS_MISSED) && (!to || entry->time <= to->begin))
        return;
    timeline->unseen_starts += entry_field(entry, SCHED_WAS_MISSED) != 0;
    cpus_switch(timeline, timeline_find_cpu(timeline, entry->cpu), entry_field(entry, SCHED_FROM), from,
                entry_field(entry, SCHED_TO), to);
    if (from && from->process) {
        settle(timeline, from, STATE_RUNNING, entry->cpu);
        timeline->unseen_starts += from->state != STATE_RUNNING;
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

static uint32_t unknown_waker(struct timeline *timeline, uint64_t kind)
{
    return catalog_string(timeline->catalog, kind == WAKER_INTERRUPT       ? "[interrupt]"
                                             : kind == WAKER_KERNEL_THREAD ? "[kernel thread]"
                                                                           : "[other]");
}

void states_read_wake(struct timeline *timeline, const struct journal_entry *entry)
{
    struct timeline_thread *thread = timeline_find_thread(timeline, entry_field(entry, SCHED_TO));
    const struct timeline_thread *waker = timeline_find_thread(timeline, entry_field(entry, SCHED_FROM));
    if (!thread || !thread->process)
        return;
    settle(timeline, thread, thread->state == STATE_BLOCKED ? STATE_BLOCKED : STATE_SLEEPING, NO_CPU);
    thread->was_woken_early |= thread->state == STATE_RUNNING;
    if (thread->state != STATE_SLEEPING && thread->state != STATE_BLOCKED)
        return;
    if (timeline->woken_by != NO_REFERENCE) {
        enter_wait(timeline, thread);
        add(timeline, thread,
            (struct track_event){timeline->now, TRACK_ATTRIBUTE, timeline->woken_by,
                                 waker ? waker->comm
                                       : unknown_waker(timeline, entry_field(entry, SCHED_STATE))});
    }
    change_state(timeline, thread, STATE_RUNNABLE, waker ? waker->tid : 0);
    thread->bursts.was_woken = true;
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
    if (state == STATE_RUNNING)
        cpus_found_running(timeline, timeline_find_cpu(timeline, cpu), thread);
}

void states_saw_running(struct timeline *timeline, struct timeline_thread *thread, uint32_t cpu)
{
    settle(timeline, thread, STATE_RUNNING, cpu);
    struct timeline_cpu *place = cpu == NO_CPU ? NULL : timeline_find_cpu(timeline, cpu);
    /* The switch is reported a little before it happens. */
    if (place && thread->state != STATE_RUNNING && !thread->entered && thread->cpu == cpu &&
        thread->since >= place->switched_at) {
        if (timeline->now - place->switched_at < LONGEST_SWITCH_NS) {
            thread->since = timeline->now;
            return;
        }
        timeline->unseen_starts++;
    }
    resume(timeline, thread, cpu);
    if (place)
        cpus_saw_running(timeline, place, thread);
}

void states_add_event(struct timeline *timeline, struct timeline_thread *thread, struct track_event event)
{
    settle(timeline, thread, thread->state, NO_CPU);
    if (thread->since < timeline->now)
        enter_wait(timeline, thread);
    if (timeline->holds_events && thread->state == STATE_RUNNING)
        hold(timeline, thread, event);
    else
        add(timeline, thread, event);
}

void states_add_tally_site(struct timeline *timeline, struct timeline_thread *thread, struct tally_site site)
{
    if (site.pending != NO_REFERENCE) {
        uint32_t context = catalog_attribute(timeline->catalog, CONTEXT_ATTRIBUTE, "the call path",
                                             OTF2_TYPE_CALLING_CONTEXT);
        states_add_event(timeline, thread,
                         (struct track_event){timeline->now, TRACK_PENDING_ATTRIBUTE, context, site.pending});
    }
    if (site.comm != NO_REFERENCE)
        states_add_event(timeline, thread,
                         (struct track_event){timeline->now, TRACK_ATTRIBUTE,
                                              mpi_comm_attribute(timeline->catalog),
                                              comm_reference(site.comm)});
}

void states_add_sample(struct timeline *timeline, struct timeline_thread *thread, struct track_event sample,
                       enum stack_outcome outcome)
{
    sample.detail = bursts_add_sample(&thread->bursts, timeline, sample.detail);
    if (thread->pending != NO_REFERENCE) {
        sample.kind = TRACK_PENDING_SAMPLE;
        sample.subject = nesting_count_sample(&timeline->nesting, thread->pending, sample.subject, outcome);
    }
    add(timeline, thread, sample);
}

void states_add_past_event(struct timeline *timeline, struct timeline_thread *thread,
                           struct track_event event)
{
    event.time = MAX(event.time, MAX(thread->track.last_time, thread->begin));
    add(timeline, thread, event);
}

void states_split_wait(struct timeline *timeline, struct timeline_thread *thread)
{
    settle(timeline, thread, thread->state, NO_CPU);
    if (thread->state != STATE_RUNNING)
        change_state(timeline, thread, thread->state, 0);
}

void states_end_wait(struct timeline *timeline, struct timeline_thread *thread)
{
    settle(timeline, thread, thread->exit_status >= 0 ? STATE_RUNNING : thread->state, NO_CPU);
    change_state(timeline, thread, STATE_RUNNING, 0);
}

void states_end_thread(struct timeline *timeline, struct timeline_thread *thread)
{
    if (thread->process)
        states_end_wait(timeline, thread);
    bursts_stop_running(&thread->bursts, timeline);
    release_held(timeline, thread, UINT64_MAX);
    g_clear_pointer(&thread->held, g_array_unref);
    cpus_end_thread(timeline, thread);
}
