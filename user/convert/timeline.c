#include "convert/timeline.h"

#include "base/exit_status.h"
#include "convert/replayer.h"
#include "convert/timeline_states.h"

static void free_thread(void *pointer)
{
    g_free(((struct timeline_thread *)pointer)->track.bytes);
    g_free(pointer);
}

static void free_cpu(void *pointer)
{
    struct timeline_cpu *cpu = pointer;
    if (cpu) {
        g_free(cpu->track.bytes);
        g_clear_pointer(&cpu->held, g_array_unref);
    }
    g_free(cpu);
}

static void free_place(void *pointer)
{
    g_free(((struct timeline_place *)pointer)->track.bytes);
    g_free(pointer);
}

void timeline_begin(struct timeline *timeline)
{
    timeline->now = timeline->session->start;
    timeline->shows_cpus |= timeline->session->cpu_totals || timeline->session->cpu_timelines;
}

void timeline_clear(struct timeline *timeline)
{
    replayers_clear(timeline);
    g_ptr_array_unref(timeline->processes);
    g_ptr_array_unref(timeline->threads);
    g_ptr_array_unref(timeline->cpus);
    g_ptr_array_unref(timeline->places);
    stack_tree_clear(&timeline->stacks);
    nesting_clear(&timeline->nesting);
    metrics_clear(&timeline->metrics);
    io_handles_clear(&timeline->io);
    mpi_ranks_clear(&timeline->ranks);
    thread_table_clear(&timeline->live_threads);
    g_hash_table_unref(timeline->live_processes);
}

struct timeline_thread *timeline_find_thread(const struct timeline *timeline, uint64_t kernel_tid)
{
    return thread_table_find(&timeline->live_threads, (uint32_t)kernel_tid);
}

struct timeline_process *timeline_find_process(const struct timeline *timeline, uint64_t kernel_pid)
{
    return g_hash_table_lookup(timeline->live_processes, GUINT_TO_POINTER((uint32_t)kernel_pid));
}

struct timeline_place *timeline_add_place(struct timeline *timeline, const char *name, const char *group,
                                          OTF2_LocationType type)
{
    struct timeline_place *place = g_new(struct timeline_place, 1);
    *place = (struct timeline_place){.number = timeline->places->len,
                                     .name = catalog_string(timeline->catalog, name),
                                     .group = catalog_string(timeline->catalog, group),
                                     .type = type};
    g_ptr_array_add(timeline->places, place);
    return place;
}

static void end_thread(void *self, void *ended, const struct thread_end *end)
{
    struct timeline *timeline = self;
    struct timeline_thread *thread = ended;
    /* Only the rest, if it ends just after ENTRY_CPU_TIME. */
    thread->cpu_time += end->cpu_ns;
    if (end->exited)
        thread->exit_status = shell_status((int)end->wait_status);
    FOR_REPLAYERS_WITH (end_thread, active, timeline)
        active->replayer->end_thread(active->state, thread);
    states_end_thread(timeline, thread);
    track_close(timeline->store, &thread->track);
    thread->end = timeline->now;
    struct timeline_process *process = thread->process;
    if (!process)
        return;
    process->end = timeline->now;
    if (--process->live_threads == 0 && timeline_find_process(timeline, process->kernel_pid) == process)
        g_hash_table_remove(timeline->live_processes, GUINT_TO_POINTER(process->kernel_pid));
}

static struct timeline_process *join_process(struct timeline *timeline, const struct thread_start *start,
                                             uint32_t comm)
{
    struct timeline_process *process = timeline_find_process(timeline, start->pid);
    if (!process || start->starts_process) {
        process = g_new(struct timeline_process, 1);
        *process = (struct timeline_process){
            .number = timeline->processes->len,
            .pid = start->visible_pid,
            .comm = comm,
            .parent = timeline_find_process(timeline, entry_field(start->entry, THREAD_PARENT_PID)),
            .begin = timeline->now,
            .kernel_pid = start->pid,
            .global_rank = NO_REFERENCE,
        };
        g_ptr_array_add(timeline->processes, process);
        g_hash_table_insert(timeline->live_processes, GUINT_TO_POINTER(start->pid), process);
    }
    process->live_threads++;
    return process;
}

static void set_comm(struct timeline_thread *thread, uint32_t comm)
{
    thread->comm = comm;
    if (thread->process && thread->kernel_tid == thread->process->kernel_pid)
        thread->process->comm = comm;
}

static void *begin_thread(void *self, const struct thread_start *start)
{
    struct timeline *timeline = self;
    bool is_new = start->is_new;
    bool scheduling = timeline->session->scheduling;
    uint32_t comm = catalog_string(timeline->catalog, start->comm);
    struct timeline_thread *thread = g_new(struct timeline_thread, 1);
    *thread = (struct timeline_thread){
        .process = start->is_bystander ? NULL : join_process(timeline, start, comm),
        .sequence = timeline->threads->len,
        .tid = start->visible_tid,
        .exit_status = -1,
        .begin = timeline->now,
        .kernel_tid = start->tid,
        .cpu = NO_CPU,
        .cpu_context = NO_REFERENCE,
        .state = !scheduling ? STATE_RUNNING
                 : is_new    ? STATE_RUNNABLE
                             : STATE_SLEEPING,
        .state_known = is_new || !scheduling,
        .since = timeline->now,
        .pending = NO_REFERENCE,
        .wait_pending = NO_REFERENCE,
        .wait_stack = NO_REFERENCE,
        .left_cpu_at = timeline->now,
        .tally_site = NO_TALLY_SITE,
    };
    set_comm(thread, comm);
    g_ptr_array_add(timeline->threads, thread);

    struct timeline_thread *creator =
        timeline_find_thread(timeline, entry_field(start->entry, THREAD_CREATOR));
    if (is_new && thread->process && creator && creator->process) {
        states_saw_running(timeline, creator, NO_CPU);
        states_add_event(timeline, creator,
                         (struct track_event){timeline->now, TRACK_CREATE, thread->sequence, 0});
    }
    return thread;
}

static void rename_thread(void *self, void *renamed, const struct journal_entry *entry)
{
    struct timeline *timeline = self;
    struct timeline_thread *thread = renamed;
    set_comm(thread, catalog_string(timeline->catalog, entry->texts[0]));
    if (!thread->process)
        return;
    if (entry->kind == ENTRY_EXEC) {
        states_saw_running(timeline, thread, NO_CPU);
        states_add_event(timeline, thread,
                         (struct track_event){timeline->now, TRACK_EXEC,
                                              catalog_string(timeline->catalog, entry->texts[1]), 0});
    } else {
        states_add_event(timeline, thread,
                         (struct track_event){timeline->now, TRACK_RENAME, thread->comm, 0});
    }
}

static void read_container(void *timeline, void *thread, const struct journal_entry *entry)
{
    struct timeline_process *process = ((struct timeline_thread *)thread)->process;
    if (process)
        process->container = catalog_string(((struct timeline *)timeline)->catalog, entry->texts[0]);
}

static void read_cpu_time(G_GNUC_UNUSED void *timeline, void *thread, const struct journal_entry *entry)
{
    ((struct timeline_thread *)thread)->cpu_time = entry_field(entry, CPU_TIME_NS);
}

static const struct thread_visitor thread_visitor = {.begin = begin_thread,
                                                     .end = end_thread,
                                                     .rename = rename_thread,
                                                     .container = read_container,
                                                     .cpu_time = read_cpu_time};

void timeline_init(struct timeline *timeline, struct session *session, struct catalog *catalog,
                   struct frames *frames, struct track_store *store)
{
    *timeline = (struct timeline){
        .session = session,
        .catalog = catalog,
        .store = store,
        .processes = g_ptr_array_new_with_free_func(g_free),
        .threads = g_ptr_array_new_with_free_func(free_thread),
        .cpus = g_ptr_array_new_with_free_func(free_cpu),
        .places = g_ptr_array_new_with_free_func(free_place),
        .live_processes = g_hash_table_new(NULL, NULL),
        .state_contexts = {NO_REFERENCE, NO_REFERENCE, NO_REFERENCE, NO_REFERENCE},
        .other_context = NO_REFERENCE,
        .woken_by = NO_REFERENCE,
    };
    thread_table_init(&timeline->live_threads, &thread_visitor, timeline);
    stack_tree_init(&timeline->stacks, frames);
    nesting_init(&timeline->nesting);
    metrics_init(&timeline->metrics, catalog);
    io_handles_init(&timeline->io);
    mpi_ranks_init(&timeline->ranks);
}

/* The block that introduced a thread may be damaged. That must not cost all of its later samples. */
static struct timeline_thread *find_or_adopt_thread(struct timeline *timeline, uint64_t tid)
{
    if (tid != TID_IDLE && timeline->session->damaged_bytes && !timeline_find_thread(timeline, tid))
        thread_table_read(&timeline->live_threads,
                          &(struct journal_entry){
                              .kind = ENTRY_THREAD,
                              ENTRY_FIELDS([THREAD_TID] = tid, [THREAD_PID] = tid, [THREAD_VISIBLE_TID] = tid,
                                           [THREAD_VISIBLE_PID] = tid),
                              .texts = {"[unknown]", ""},
                          });
    return timeline_find_thread(timeline, tid);
}

/* False when there is no place for it. */
static bool place_sample(struct timeline *timeline, const struct journal_entry *entry, uint32_t stack,
                         enum stack_outcome outcome)
{
    struct track_event event = {timeline->now, TRACK_SAMPLE, stack, entry_field(entry, SAMPLE_PERIOD)};
    timeline->session->rates |= MAX(session_rate_of(timeline->session, event.detail), 1);
    if (entry_field(entry, SAMPLE_TID) == TID_IDLE)
        return cpus_add_sample(timeline, timeline_find_cpu(timeline, entry->cpu), event);
    struct timeline_thread *thread = find_or_adopt_thread(timeline, entry_field(entry, SAMPLE_TID));
    if (!thread || !thread->process) {
        session_add_orphan(timeline->session, timeline->now);
        return false;
    }
    states_saw_running(timeline, thread, entry->cpu);
    states_add_sample(timeline, thread, event, outcome);
    return true;
}

static void read_sample(struct timeline *timeline, const struct journal_entry *entry)
{
    uint64_t digested = entry_field(entry, SAMPLE_STACK);
    uint64_t field = entry_field(entry, SAMPLE_OUTCOME);
    enum stack_outcome outcome = field < STACK_OUTCOMES ? field : STACK_BAD_RULE;
    uint32_t stack = (uint32_t)(digested - DIGESTED_FIRST_NODE);
    if (digested == DIGESTED_MALFORMED)
        session_add_orphan(timeline->session, timeline->now);
    else if (digested == DIGESTED_IDLE)
        cpus_saw_idle(timeline, timeline_find_cpu(timeline, entry->cpu));
    else if (place_sample(timeline, entry, stack, outcome))
        timeline->outcomes[outcome]++;
    else
        stack_tree_uncount(&timeline->stacks, stack);
}

void timeline_read(struct timeline *timeline, const struct journal_entry *entry)
{
    timeline->now = CLAMP(entry->time, timeline->now, MAX(timeline->session->end, timeline->now));
    switch (entry->kind) {
    case ENTRY_SWITCH:
        states_read_switch(timeline, entry);
        break;
    case ENTRY_CPU_OFFLINE:
        states_read_offline(timeline, entry);
        break;
    case ENTRY_WAKE:
        states_read_wake(timeline, entry);
        break;
    case ENTRY_SAMPLE:
        /* In any other stream it has not been digested. */
        if (entry->stream == STREAM_SAMPLES)
            read_sample(timeline, entry);
        break;
    case ENTRY_STATE:
        states_read_initial(timeline, entry);
        break;
    default:
        if (!thread_table_read(&timeline->live_threads, entry))
            replayers_read(timeline, entry);
    }
}

void timeline_close(struct timeline *timeline)
{
    timeline->now = timeline->session->end = MAX(timeline->session->end, timeline->now);
    for (guint i = 0; i < timeline->threads->len; i++) {
        struct timeline_thread *thread = timeline->threads->pdata[i];
        if (timeline_find_thread(timeline, thread->kernel_tid) == thread)
            thread_table_end(&timeline->live_threads, thread->kernel_tid,
                             &(struct thread_end){.time = timeline->now, .outlives_journal = true});
    }
    bursts_settle(timeline);
    FOR_REPLAYERS_WITH (close, active, timeline)
        active->replayer->close(active->state);
    for (guint i = 0; i < timeline->places->len; i++)
        track_close(timeline->store, &((struct timeline_place *)timeline->places->pdata[i])->track);
    for (guint i = 0; i < timeline->session->cpus->len; i++) {
        struct timeline_cpu *cpu =
            timeline_find_cpu(timeline, g_array_index(timeline->session->cpus, struct cpu_place, i).number);
        cpus_end(timeline, cpu);
        track_close(timeline->store, &cpu->track);
    }
}
