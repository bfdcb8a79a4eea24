/* Threads and their names. Those that hardly ran give their entries to an aggregate thread. */
#include "journal/thinning/reducer.h"

/* Tids that the kernel does not have: one for each process, and then one for each name. */
#define AGGREGATE_OF_PID (2 * TID_LIMIT)
#define AGGREGATE_OF_NAME (3 * TID_LIMIT)

enum {
    AGGREGATE_NAMES_MAX = 24
};

struct thin_thread *threads_find(const struct thinning *thinning, uint64_t tid)
{
    return thread_table_find(&thinning->pass.live_threads, (uint32_t)tid);
}

struct thin_thread *threads_owner(struct thinning *thinning, uint64_t *tid)
{
    const struct thin_thread *thread = threads_find(thinning, *tid);
    if (!thread || !thread->life.owner || thread->life.owner == &thinning->pass.nobody)
        return &thinning->pass.nobody;
    *tid = thread->life.owner->life.fields[THREAD_TID];
    return thread->life.owner;
}

static bool is_aggregate(const struct thin_thread *thread)
{
    return thread->life.fields[THREAD_FLAGS] & THREAD_IS_AGGREGATE;
}

/* The entries that are yet to come would not find one that is alive. */
static bool is_slight(const struct thinning *thinning, uint64_t weight, uint64_t end)
{
    unsigned level = thinning->levels[DETAIL_THREADS];
    return thinning->pass.out && level && !(weight >> level) && (end != STILL_OPEN || thinning->is_last);
}

bool threads_can_be_folded(const struct thinning *thinning, const struct thin_thread *thread)
{
    return thinning->is_last || (thread->is_first ? thread->process->end : thread->end) != STILL_OPEN;
}

bool threads_is_process_folded(const struct thinning *thinning, const struct thin_process *process)
{
    return is_slight(thinning, process->weight, process->end);
}

bool threads_will_be_folded(const struct thinning *thinning, const struct thin_thread *thread)
{
    return is_aggregate(thread) ||
           (thread->process && threads_is_process_folded(thinning, thread->process)) ||
           (!thread->is_first && is_slight(thinning, thread->weight, thread->end));
}

static void emit(struct thinning *thinning, struct journal_entry entry)
{
    entry.stream = STREAM_TASKS;
    pass_emit(thinning, &entry);
}

static void emit_thread(struct thinning *thinning, const struct thin_thread *thread, uint64_t time)
{
    const struct thin_life *life = &thread->life;
    emit(thinning, (struct journal_entry){.kind = ENTRY_THREAD,
                                          .time = time,
                                          .fields = life->fields,
                                          .field_count = G_N_ELEMENTS(life->fields),
                                          .texts = {life->comm}});
    if (life->container)
        emit(thinning, (struct journal_entry){.kind = ENTRY_CONTAINER,
                                              .time = time,
                                              ENTRY_FIELDS([CONTAINER_TID] = life->fields[THREAD_TID]),
                                              .texts = {life->container}});
    if (is_aggregate(thread) || time == 0)
        emit(thinning,
             (struct journal_entry){.kind = ENTRY_STATE,
                                    .time = time,
                                    ENTRY_FIELDS([STATE_TID] = life->fields[THREAD_TID],
                                                 [STATE_VALUE] = life->state, [STATE_CPU] = life->cpu)});
}

static struct thin_thread *add_aggregate(struct thinning *thinning, uint64_t tid, const char *comm,
                                         const struct thin_thread *colleague, uint64_t time)
{
    struct thin_thread *aggregate = g_new0(struct thin_thread, 1);
    g_ptr_array_add(thinning->pass.aggregates, aggregate);
    uint64_t *fields = aggregate->life.fields;
    fields[THREAD_TID] = tid;
    fields[THREAD_PID] = colleague ? colleague->life.fields[THREAD_PID] : tid;
    fields[THREAD_VISIBLE_PID] = colleague ? colleague->life.fields[THREAD_VISIBLE_PID] : 0;
    fields[THREAD_FLAGS] = THREAD_IS_AGGREGATE;
    g_strlcpy(aggregate->life.comm, comm, sizeof aggregate->life.comm);
    /* Folding more threads would not save it. */
    uint64_t *costs = thinning->pass.costs;
    uint64_t before = costs[DETAIL_THREADS];
    emit_thread(thinning, aggregate, time);
    costs[DETAILS] += costs[DETAIL_THREADS] - before;
    costs[DETAIL_THREADS] = before;
    return aggregate;
}

static struct thin_thread *named_aggregate(struct thinning *thinning, const struct thin_thread *thread,
                                           uint64_t time)
{
    GHashTable *named = thinning->pass.named_aggregates;
    const char *comm = thread->process->comm;
    g_autofree char *name = thread->life.fields[THREAD_PID] >= AGGREGATE_OF_NAME
                                ? g_strdup(comm)
                                : g_strdup_printf("[short %s]", comm);
    if (!g_hash_table_contains(named, name) && g_hash_table_size(named) >= AGGREGATE_NAMES_MAX) {
        g_free(name);
        name = g_strdup("[short others]");
    }
    struct thin_thread *aggregate = g_hash_table_lookup(named, name);
    if (!aggregate) {
        aggregate = add_aggregate(thinning, AGGREGATE_OF_NAME + g_hash_table_size(named), name, NULL, time);
        g_hash_table_insert(named, g_steal_pointer(&name), aggregate);
    }
    return aggregate;
}

/* The aggregate threads of an earlier thinning are folded too, into those of this one. */
static struct thin_thread *choose_owner(struct thinning *thinning, struct thin_thread *thread, uint64_t time)
{
    struct thin_process *process = thread->process;
    uint64_t pid = thread->life.fields[THREAD_PID];
    if (!threads_will_be_folded(thinning, thread))
        return thread;
    if (!process)
        return &thinning->pass.nobody;
    if (pid >= AGGREGATE_OF_NAME || threads_is_process_folded(thinning, process))
        return named_aggregate(thinning, thread, time);
    if (!process->aggregate)
        process->aggregate = add_aggregate(thinning, AGGREGATE_OF_PID + pid, "[short threads]", thread, time);
    return process->aggregate;
}

static void introduce(struct thinning *thinning, struct thin_thread *thread, uint64_t time)
{
    thread->life.owner = choose_owner(thinning, thread, time);
    thread->life.keeps_wait = !thread_is_folded(thread);
    thread->life.state_shown = false;
    uint64_t cost_before = thinning->pass.costs[DETAIL_THREADS];
    if (!thread_is_folded(thread))
        emit_thread(thinning, thread, time);
    else if (!is_aggregate(thread))
        waits_count_thread(thinning, thread);
    if (!threads_can_be_folded(thinning, thread))
        thinning->pass.costs[DETAIL_THREADS] = cost_before;
}

void threads_enter_window(struct thinning *thinning)
{
    for (uint32_t i = 0; i < thinning->pass.next_thread; i++) {
        struct thin_thread *thread = thinning->threads->pdata[i];
        if (threads_find(thinning, thread->life.fields[THREAD_TID]) != thread)
            continue;
        thread->life.fields[THREAD_IS_NEW] = false;
        /* Time 0 puts it before the calls that it is still in. */
        introduce(thinning, thread, 0);
    }
}

static void leave_process(struct thinning *thinning, struct thin_thread *thread, bool is_over)
{
    struct thin_process *process = thread->process;
    if (!thinning->pass.out)
        process->weight += thread->weight;
    if (is_aggregate(thread) || --process->live_threads || !is_over)
        return;
    process->end = thinning->pass.now;
    if (process->aggregate)
        emit(thinning,
             (struct journal_entry){
                 .kind = ENTRY_THREAD_END,
                 .time = thinning->pass.now,
                 ENTRY_FIELDS([END_TID] = process->aggregate->life.fields[THREAD_TID], [END_EXITED] = true)});
    process->aggregate = NULL;
}

void threads_finish(struct thinning *thinning)
{
    for (uint32_t i = 0; i < thinning->pass.next_thread; i++) {
        struct thin_thread *thread = thinning->threads->pdata[i];
        uint32_t tid = (uint32_t)thread->life.fields[THREAD_TID];
        if (threads_find(thinning, tid) == thread)
            thread_table_end(&thinning->pass.live_threads, tid,
                             &(struct thread_end){.time = thinning->pass.now, .outlives_journal = true});
    }
    for (guint i = 0; i < thinning->processes->len; i++)
        ((struct thin_process *)thinning->processes->pdata[i])->aggregate = NULL;
}

static void scan_thread(struct thinning *thinning, const struct thread_start *start)
{
    struct thin_thread *thread = g_new0(struct thin_thread, 1);
    g_ptr_array_add(thinning->threads, thread);
    thread->begin = thinning->pass.now;
    thread->end = STILL_OPEN;
    if (start->is_bystander)
        return;
    struct thin_process *process =
        g_hash_table_lookup(thinning->pass.processes, GUINT_TO_POINTER(start->pid));
    thread->is_first = !process || process->end != STILL_OPEN || start->starts_process;
    if (thread->is_first) {
        process = g_new(struct thin_process, 1);
        *process = (struct thin_process){.end = STILL_OPEN,
                                         .comm = g_string_chunk_insert_const(thinning->texts, start->comm)};
        g_ptr_array_add(thinning->processes, process);
    }
    thread->process = process;
}

static void *begin_thread(void *self, const struct thread_start *start)
{
    struct thinning *thinning = self;
    struct thin_pass *pass = &thinning->pass;
    if (!pass->out)
        scan_thread(thinning, start);
    if (pass->next_thread >= thinning->threads->len)
        return NULL;
    struct thin_thread *thread = thinning->threads->pdata[pass->next_thread++];
    struct thin_life *life = &thread->life;
    *life = (struct thin_life){.state = start->is_new ? STATE_RUNNABLE : STATE_SLEEPING,
                               .state_known = start->is_new,
                               .since = pass->now,
                               .name_span = NO_SPAN,
                               .wait_span = NO_SPAN,
                               .stack_span = NO_SPAN};
    for (size_t i = 0; i < G_N_ELEMENTS(life->fields); i++)
        life->fields[i] = entry_field(start->entry, i);
    g_strlcpy(life->comm, start->comm, sizeof life->comm);
    if (thread->process) {
        thread->process->live_threads += !is_aggregate(thread);
        g_hash_table_insert(pass->processes, GUINT_TO_POINTER(start->pid), thread->process);
    }
    if (pass->in_window)
        introduce(thinning, thread, MAX(start->entry->time, 1));
    return thread;
}

/* The kernel's count of CPU time would take in what the thread ran before the window. */
static bool is_whole(const struct thinning *thinning, const struct thin_thread *thread)
{
    return !thinning->is_cut || thread->life.fields[THREAD_IS_NEW];
}

static void read_cpu_time(void *thinning, void *counted, const struct journal_entry *entry)
{
    const struct thin_thread *thread = counted;
    if (thread->life.owner == thread && is_whole(thinning, thread))
        emit(thinning, *entry);
}

static void end_thread(void *self, void *ended, const struct thread_end *end)
{
    struct thinning *thinning = self;
    struct thin_thread *thread = ended;
    bool is_over = !end->outlives_journal;
    if (is_over && thread->life.owner == thread)
        emit(thinning, (struct journal_entry){
                           .kind = ENTRY_THREAD_END,
                           .time = end->time,
                           ENTRY_FIELDS([END_TID] = thread->life.fields[THREAD_TID],
                                        [END_EXITED] = end->exited, [END_WAIT_STATUS] = end->wait_status,
                                        [END_CPU_TIME] = is_whole(thinning, thread) ? end->cpu_ns : 0)});
    if (is_over)
        thread->end = thinning->pass.now;
    if (is_over || thinning->is_last) {
        REDUCERS_CALL(end_thread, thinning, thread);
        waits_end_thread(thinning, thread, end->exited);
    }
    g_clear_pointer(&thread->life.open_calls, g_array_unref);
    if (thread->process)
        leave_process(thinning, thread, is_over);
}

/* A thread's last name never ends, and so always stays. */
static void rename_thread(void *self, void *renamed, const struct journal_entry *entry)
{
    struct thinning *thinning = self;
    struct thin_thread *thread = renamed;
    struct thin_life *life = &thread->life;
    span_close(thinning, &life->name_span, life->named_at);
    life->name_span = span_open(thinning);
    life->named_at = thinning->pass.now;
    g_strlcpy(life->comm, entry->texts[0], sizeof life->comm);
    if (!thinning->pass.out && thread->is_first)
        thread->process->comm = g_string_chunk_insert_const(thinning->texts, entry->texts[0]);
    if (life->owner == thread && span_stays(thinning, life->name_span, DETAIL_NAMES))
        pass_emit(thinning, entry);
}

static void read_container(void *self, void *contained, const struct journal_entry *entry)
{
    struct thinning *thinning = self;
    struct thin_thread *thread = contained;
    const char *id = g_string_chunk_insert_const(thinning->texts, entry->texts[0]);
    if (thread->life.container == id)
        return;
    thread->life.container = id;
    if (thread->life.owner == thread)
        pass_emit(thinning, entry);
}

const struct thread_visitor thin_thread_visitor = {.begin = begin_thread,
                                                   .end = end_thread,
                                                   .rename = rename_thread,
                                                   .container = read_container,
                                                   .cpu_time = read_cpu_time};

void thin_thread(struct thinning *thinning, const struct journal_entry *entry)
{
    thread_table_read(&thinning->pass.live_threads, entry);
}
