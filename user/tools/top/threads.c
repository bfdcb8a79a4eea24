#include "tools/top/threads.h"

#include "journal/thread_table.h"

struct top_thread_state {
    uint32_t pid; /* as the user sees them */
    uint32_t tid;
    char comm[COMM_BYTES];
    enum task_state state;
    bool state_known;
    uint64_t since;
    uint64_t cpu_ns_ever;

    /* In this interval: */
    uint64_t cpu_ns;
    uint64_t runnable_ns;
    uint64_t switches;
    GHashTable *leaves; /* counts, by function; NULL without samples */
};

struct threads {
    struct thread_table living;
    GPtrArray *ended;
    bool has_switches;
};

static const struct column columns[THREADS_COLUMNS] = {
    [THREADS_FUNCTION] = {"function", COLUMN_TEXT},    [THREADS_CPU_PCT] = {"cpu_pct", COLUMN_PERCENT},
    [THREADS_WAIT_PCT] = {"wait_pct", COLUMN_PERCENT}, [THREADS_SWITCHES] = {"switches", COLUMN_INTEGER},
    [THREADS_CPU_S] = {"cpu_s", COLUMN_SECONDS},       [THREADS_PID] = {"pid", COLUMN_INTEGER},
    [THREADS_TID] = {"tid", COLUMN_INTEGER},           [THREADS_COMMAND] = {"command", COLUMN_TEXT},
};

static void free_thread(void *pointer)
{
    g_clear_pointer(&((struct top_thread_state *)pointer)->leaves, g_hash_table_unref);
    g_free(pointer);
}

static struct top_thread_state *find(const struct threads *threads, const struct journal_entry *entry,
                                     size_t field)
{
    return thread_table_find(&threads->living, (uint32_t)entry_field(entry, field));
}

static void charge(struct top_thread_state *thread, uint64_t time)
{
    uint64_t elapsed = thread->state_known && time > thread->since ? time - thread->since : 0;
    thread->cpu_ns += thread->state == STATE_RUNNING ? elapsed : 0;
    thread->runnable_ns += thread->state == STATE_RUNNABLE ? elapsed : 0;
    thread->since = MAX(thread->since, time);
}

static void change_state(struct top_thread_state *thread, enum task_state state, uint64_t time)
{
    /* It was only taken to be running, or its leaving was lost. */
    if (state == STATE_RUNNING && thread->state == STATE_RUNNING)
        thread->state_known = false;
    charge(thread, time);
    thread->state = state;
    thread->state_known = true;
}

static void *begin_thread(G_GNUC_UNUSED void *threads, const struct thread_start *start)
{
    if (start->is_bystander)
        return NULL;
    struct top_thread_state *thread = g_new(struct top_thread_state, 1);
    *thread = (struct top_thread_state){.pid = start->visible_pid,
                                        .tid = start->visible_tid,
                                        .state = STATE_RUNNABLE,
                                        .state_known = start->is_new,
                                        .since = start->entry->time};
    g_strlcpy(thread->comm, start->comm, COMM_BYTES);
    return thread;
}

static void end_thread(void *threads, void *thread, const struct thread_end *end)
{
    change_state(thread, STATE_EXITED, end->time);
    g_ptr_array_add(((struct threads *)threads)->ended, thread);
}

static void rename_thread(G_GNUC_UNUSED void *threads, void *thread, const struct journal_entry *entry)
{
    g_strlcpy(((struct top_thread_state *)thread)->comm, entry->texts[0], COMM_BYTES);
}

struct threads *threads_new(bool has_switches)
{
    struct threads *threads = g_new(struct threads, 1);
    static const struct thread_visitor visitor = {
        .begin = begin_thread, .end = end_thread, .rename = rename_thread};
    thread_table_init(&threads->living, &visitor, threads);
    threads->ended = g_ptr_array_new_with_free_func(free_thread);
    threads->has_switches = has_switches;
    return threads;
}

void threads_free(struct threads *threads)
{
    g_list_free_full(g_hash_table_get_values(threads->living.by_tid), free_thread);
    thread_table_clear(&threads->living);
    g_ptr_array_unref(threads->ended);
    g_free(threads);
}

static void read_switch(const struct threads *threads, const struct journal_entry *entry)
{
    struct top_thread_state *from = find(threads, entry, SCHED_FROM);
    struct top_thread_state *to = find(threads, entry, SCHED_TO);
    if (from) {
        change_state(from, entry_field(entry, SCHED_STATE), entry->time);
        from->switches++;
    }
    if (to)
        change_state(to, STATE_RUNNING, entry->time);
}

void threads_read(struct threads *threads, const struct journal_entry *entry)
{
    struct top_thread_state *thread = NULL;
    switch (entry->kind) {
    case ENTRY_STATE:
        if (threads->has_switches && (thread = find(threads, entry, STATE_TID)) && !thread->state_known)
            change_state(thread, entry_field(entry, STATE_VALUE), entry->time);
        break;
    case ENTRY_WAKE:
        if ((thread = find(threads, entry, SCHED_TO)) &&
            (!thread->state_known || thread->state != STATE_RUNNING))
            change_state(thread, STATE_RUNNABLE, entry->time);
        break;
    case ENTRY_SWITCH:
        read_switch(threads, entry);
        break;
    default:
        thread_table_read(&threads->living, entry);
    }
}

void threads_add_sample(struct threads *threads, const struct journal_entry *entry, struct top_function *leaf,
                        uint64_t cpu_ns)
{
    struct top_thread_state *thread = find(threads, entry, SAMPLE_TID);
    if (!thread)
        return;
    if (threads->has_switches && !thread->state_known)
        change_state(thread, STATE_RUNNING, entry->time);
    thread->cpu_ns += threads->has_switches ? 0 : cpu_ns;
    if (!thread->leaves)
        thread->leaves = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(thread->leaves, leaf,
                        GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(thread->leaves, leaf)) + 1));
}

void threads_forget_states(struct threads *threads, uint64_t time)
{
    g_autoptr(GList) all = g_hash_table_get_values(threads->living.by_tid);
    for (const GList *link = all; link; link = link->next) {
        ((struct top_thread_state *)link->data)->state_known = false;
        charge(link->data, time);
    }
}

static struct cell commonest_leaf(const struct top_thread_state *thread)
{
    if (!thread->leaves)
        return CELL_EMPTY;
    struct cell best = CELL_EMPTY;
    size_t most = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, thread->leaves);
    for (void *leaf, *count; g_hash_table_iter_next(&iterator, &leaf, &count);) {
        if (GPOINTER_TO_SIZE(count) > most)
            best = CELL_TEXT(((struct top_function *)leaf)->name);
        most = MAX(most, GPOINTER_TO_SIZE(count));
    }
    return best;
}

struct table *threads_end_interval(struct threads *threads, uint64_t from, uint64_t to, uint64_t *cpu_ns)
{
    struct table *table = table_new(columns, THREADS_COLUMNS);
    g_autoptr(GList) all = g_hash_table_get_values(threads->living.by_tid);
    for (guint i = 0; i < threads->ended->len; i++)
        all = g_list_prepend(all, threads->ended->pdata[i]);
    const double percent = 100 / (double)MAX(to - from, 1);
    *cpu_ns = 0;
    for (const GList *link = all; link; link = link->next) {
        struct top_thread_state *thread = link->data;
        charge(thread, to);
        thread->cpu_ns_ever += thread->cpu_ns;
        *cpu_ns += thread->cpu_ns;
        const struct cell cells[THREADS_COLUMNS] = {
            [THREADS_FUNCTION] = commonest_leaf(thread),
            [THREADS_CPU_PCT] = CELL_REAL((double)thread->cpu_ns * percent),
            [THREADS_WAIT_PCT] =
                threads->has_switches ? CELL_REAL((double)thread->runnable_ns * percent) : CELL_EMPTY,
            [THREADS_SWITCHES] = threads->has_switches ? CELL_INTEGER(thread->switches) : CELL_EMPTY,
            [THREADS_CPU_S] = CELL_REAL((double)thread->cpu_ns_ever / 1e9),
            [THREADS_PID] = CELL_INTEGER(thread->pid),
            [THREADS_TID] = CELL_INTEGER(thread->tid),
            [THREADS_COMMAND] = CELL_TEXT(thread->comm),
        };
        table_add_row(table, cells);
        thread->cpu_ns = thread->runnable_ns = thread->switches = 0;
        g_clear_pointer(&thread->leaves, g_hash_table_unref);
    }
    g_ptr_array_set_size(threads->ended, 0);
    return table;
}
