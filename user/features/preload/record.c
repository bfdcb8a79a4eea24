/* The rings of the preload library: whose they are, and when they are read. */
#include <stdatomic.h>

#include "base/clock.h"
#include "features/mpi/config.h"
#include "features/mpi/entries.h"
#include "features/preload/config.h"
#include "features/preload/coverage.h"
#include "features/preload/listener.h"
#include "features/preload/ring_reader.h"
#include "record/calibration.h"
#include "record/source.h"

enum {
    /* Streams that no CPU has. */
    FIRST_STREAM = 0x8000,
    STREAMS = 0x7000,
    READINGS_PER_CALL = 4, /* what a wrapper costs, in readings of the clock */
};

struct followed_thread {
    uint32_t tid;
    uint32_t pid;
    uint32_t visible_tid;
    uint32_t visible_pid;
    uint32_t own_pid;
    uint64_t begin;
    uint64_t end; /* 0 while it lives */
    char comm[COMM_BYTES];
};

struct thread_ring {
    struct preload_ring ring;
    const struct followed_thread *thread;
    uint32_t stream;
    uint64_t calls;
};

struct free_stream {
    uint32_t number;
    uint64_t since;
};

struct preload_recording {
    const struct record_config *config;
    struct gap_log *gaps;
    struct preload_listener *listener;
    struct coverage *coverage;
    GHashTable *threads;   /* by the kernel's tid */
    GHashTable *visible;   /* the same by the tid that we see; an ended one stays until the round is over */
    GPtrArray *ended;      /* in this round */
    GHashTable *processes; /* that have had a ring, by the kernel's pid */
    GPtrArray *rings;
    GArray *free_streams; /* the oldest first */
    uint32_t streams_used;
    uint64_t limit;
    bool has_ended;
    unsigned shortages; /* that this journal has been told of */
    uint64_t busiest_calls;
    double call_cost_ns;
    struct preload_journal journal;
};

static bool is_wanted(const struct record_config *config)
{
    return config->needs.preloaded_calls;
}

static void free_ring(void *pointer)
{
    struct thread_ring *ring = pointer;
    thread_entries_free(ring->ring.entries);
    preload_memory_release(ring->ring.memory);
    g_free(ring);
}

static void *create(const struct source_setup *setup, GError **error)
{
    g_autofree char *name = preload_socket_name(setup->config);
    struct preload_listener *listener = preload_listener_new(name, setup->host->poller, error);
    if (!listener)
        return NULL;
    struct preload_recording *preload = g_new0(struct preload_recording, 1);
    preload->config = setup->config;
    preload->gaps = setup->host->gaps;
    preload->listener = listener;
    preload->coverage = coverage_new();
    preload->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    preload->visible = g_hash_table_new(NULL, NULL);
    preload->ended = g_ptr_array_new_with_free_func(g_free);
    preload->processes = g_hash_table_new_full(NULL, NULL, NULL, preloaded_process_release);
    preload->rings = g_ptr_array_new_with_free_func(free_ring);
    preload->free_streams = g_array_new(FALSE, FALSE, sizeof(struct free_stream));
    preload->call_cost_ns = READINGS_PER_CALL * calibrate_clock();
    preload_journal_init(&preload->journal, setup->processes, setup->host->binaries);
    return preload;
}

static void destroy(void *state)
{
    struct preload_recording *preload = state;
    g_clear_pointer(&preload->listener, preload_listener_free);
    g_ptr_array_unref(preload->rings);
    coverage_free(preload->coverage);
    g_hash_table_unref(preload->threads);
    g_hash_table_unref(preload->visible);
    g_ptr_array_unref(preload->ended);
    g_hash_table_unref(preload->processes);
    g_array_unref(preload->free_streams);
    preload_journal_clear(&preload->journal);
    g_free(preload);
}

static void end_thread(struct preload_recording *preload, uint32_t tid, uint64_t time)
{
    struct followed_thread *thread = NULL;
    if (!g_hash_table_steal_extended(preload->threads, GUINT_TO_POINTER(tid), NULL, (void **)&thread))
        return;
    thread->end = time;
    g_ptr_array_add(preload->ended, thread);
}

static void task_changed(void *state, const struct task_record *record)
{
    struct preload_recording *preload = state;
    enum record_kind kind = record->header.kind;
    struct followed_thread *thread = g_hash_table_lookup(preload->threads, GUINT_TO_POINTER(record->tid));
    if (kind == RECORD_TASK_EXITED || kind == RECORD_TASK_LEFT || kind == RECORD_TASK_BORN)
        end_thread(preload, record->tid, record->header.time);
    if (kind == RECORD_TASK_EXEC && record->value != record->tid)
        end_thread(preload, record->value, record->header.time);
    if (kind == RECORD_TASK_EXEC && thread)
        memcpy(thread->comm, record->comm, COMM_BYTES);
    if (kind != RECORD_TASK_BORN && (kind != RECORD_TASK_FOUND || thread))
        return;
    thread = g_new(struct followed_thread, 1);
    *thread = (struct followed_thread){record->tid,         record->pid,     record->visible_tid,
                                       record->visible_pid, record->own_pid, .begin = record->header.time};
    memcpy(thread->comm, record->comm, COMM_BYTES);
    g_hash_table_insert(preload->threads, GUINT_TO_POINTER(thread->tid), thread);
    g_hash_table_insert(preload->visible, GUINT_TO_POINTER(thread->visible_tid), thread);
}

static const struct followed_thread *find_visible(const struct preload_recording *preload, uint32_t tid)
{
    return g_hash_table_lookup(preload->visible, GUINT_TO_POINTER(tid));
}

static void mapped(void *state, uint32_t visible_pid, const struct mapping_report *report,
                   G_GNUC_UNUSED uint64_t time)
{
    struct preload_recording *preload = state;
    const struct followed_thread *thread = find_visible(preload, visible_pid);
    if (thread)
        coverage_note_mapping(preload->coverage, thread->pid, report->path);
}

static bool is_recorded(void *state, uint32_t visible_pid)
{
    const struct preload_recording *preload = state;
    return find_visible(preload, visible_pid) ||
           processes_find_visible(preload->journal.processes, visible_pid);
}

/* In a PID namespace of its own, a thread knows only its number there. */
static bool has_own_tid(const struct followed_thread *thread, uint64_t own_tid)
{
    g_autofree char *name = g_strdup_printf("task/%u/status", thread->visible_tid);
    g_autofree char *status = proc_read(thread->visible_pid, name);
    const char *line = status ? strstr(status, "\nNSpid:") : NULL;
    const char *last = line ? g_strrstr_len(line, (gssize)strcspn(line + 1, "\n"), "\t") : NULL;
    return last && g_ascii_strtoull(last, NULL, 10) == own_tid;
}

static const struct followed_thread *find_sender(const struct preload_recording *preload,
                                                 uint32_t visible_pid, uint64_t own_tid)
{
    const struct followed_thread *first = find_visible(preload, visible_pid);
    if (!first || first->own_pid == visible_pid) {
        const struct followed_thread *thread = find_visible(preload, (uint32_t)own_tid);
        return thread && thread->visible_pid == visible_pid ? thread : NULL;
    }
    if (own_tid == first->own_pid)
        return first;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, preload->threads);
    for (const struct followed_thread *thread; g_hash_table_iter_next(&iterator, NULL, (void **)&thread);)
        if (thread->visible_pid == visible_pid && has_own_tid(thread, own_tid))
            return thread;
    return NULL;
}

/* Entries of a stream are in time order, so one is used again only by a thread that began after its last. */
static bool take_stream(struct preload_recording *preload, const struct followed_thread *thread,
                        uint32_t *number)
{
    const struct free_stream *oldest = (const void *)preload->free_streams->data;
    if (preload->free_streams->len && oldest->since <= thread->begin) {
        *number = oldest->number;
        g_array_remove_index(preload->free_streams, 0);
        return true;
    }
    *number = FIRST_STREAM + preload->streams_used;
    return preload->streams_used < STREAMS && ++preload->streams_used;
}

static void retire(struct preload_recording *preload, guint index, uint64_t end)
{
    struct thread_ring *ring = preload->rings->pdata[index];
    preload_ring_finish(&ring->ring, end);
    gap_log_take(preload->gaps, &ring->ring.losses);
    g_array_append_val(preload->free_streams, ((struct free_stream){ring->stream, end}));
    g_ptr_array_remove_index_fast(preload->rings, index);
}

static bool adopt(void *state, uint32_t visible_pid, struct preload_memory *memory)
{
    struct preload_recording *preload = state;
    const struct followed_thread *thread = find_sender(preload, visible_pid, memory->tid);
    /* After an exec. */
    for (guint i = preload->rings->len; thread && i-- > 0;)
        if (((const struct thread_ring *)preload->rings->pdata[i])->thread == thread)
            retire(preload, i, preload->limit);
    uint32_t stream = 0;
    if (!thread || !take_stream(preload, thread, &stream))
        return false;
    struct preloaded_process *process =
        g_hash_table_lookup(preload->processes, GUINT_TO_POINTER(thread->pid));
    if (!process)
        g_hash_table_insert(preload->processes, GUINT_TO_POINTER(thread->pid),
                            process = preloaded_process_new(thread->pid));
    struct thread_ring ring = {.ring = {.memory = memory,
                                        .entries = thread_entries_new(&preload->journal, process, thread->tid,
                                                                      memory->library_address, stream),
                                        .only_counts = mpi_config(preload->config)->profile,
                                        .losses = {.cause = GAP_PRELOAD_RING,
                                                   .last_time = MAX(thread->begin, preload->journal.start)}},
                               .thread = thread,
                               .stream = stream};
    g_ptr_array_add(preload->rings, g_memdup2(&ring, sizeof ring));
    coverage_note_ring(preload->coverage, thread->pid);
    return true;
}

static void add_notice(const struct preload_recording *preload, const char *text)
{
    if (preload->journal.journal)
        journal_append(preload->journal.session,
                       &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {text}});
}

static void refused(void *state)
{
    const struct preload_recording *preload = state;
    gap_log_add(preload->gaps, GAP_PRELOAD_RING, preload->limit, preload->limit, 1);
    add_notice(preload,
               "a thread's MPI calls are missing: its ring could not be taken over. Check ulimit -n and "
               "ulimit -v, and that the preload library is of this version.");
}

static void tell_of_shortages(struct preload_recording *preload, struct preload_memory *memory)
{
    if (!memory->shortages)
        return;
    unsigned fresh = (unsigned)atomic_exchange(&memory->shortages, 0) & ~preload->shortages;
    g_autofree char *over_rate = g_strdup_printf("a rank made more than %d MPI calls and messages a second, "
                                                 "so some are in exact totals and not on the "
                                                 "timeline. --no-filter keeps them all.",
                                                 PRELOAD_RECORDS_PER_S);
    if (fresh & PRELOAD_OVER_RATE)
        add_notice(preload, over_rate);
    if (fresh & PRELOAD_RING_FULL)
        add_notice(preload,
                   "the recorder fell behind a rank, so some MPI calls and messages are in exact totals and "
                   "not on the timeline. Leave a CPU free for it.");
    if (fresh & PRELOAD_IN_CALLBACK)
        add_notice(preload,
                   "a rank called MPI from a callback, such as an attribute's delete function. Those calls "
                   "count as the time of the call that they were in, and their messages are missing.");
    preload->shortages |= fresh;
}

static void forget_process(struct preload_recording *preload, const struct followed_thread *thread)
{
    coverage_forget(preload->coverage, thread->pid, thread->comm, thread->visible_pid);
}

static void forget_ended(struct preload_recording *preload)
{
    for (guint i = 0; i < preload->ended->len; i++) {
        const struct followed_thread *thread = preload->ended->pdata[i];
        if (find_visible(preload, thread->visible_tid) == thread)
            g_hash_table_remove(preload->visible, GUINT_TO_POINTER(thread->visible_tid));
        if (thread->tid != thread->pid)
            continue;
        forget_process(preload, thread);
        g_hash_table_remove(preload->processes, GUINT_TO_POINTER(thread->pid));
    }
    g_ptr_array_set_size(preload->ended, 0);
}

static uint64_t drain(void *state, uint64_t limit)
{
    struct preload_recording *preload = state;
    preload->limit = limit;
    preload->journal.session = preload->gaps->stream;
    if (preload->listener)
        preload_listener_serve(preload->listener, limit,
                               &(struct preload_judge){is_recorded, adopt, refused, preload});
    uint64_t most_calls = 0;
    for (guint i = preload->rings->len; i-- > 0;) {
        struct thread_ring *ring = preload->rings->pdata[i];
        uint64_t calls = ring->ring.memory->calls;
        most_calls = MAX(most_calls, (uint32_t)(calls - ring->calls));
        ring->calls = calls;
        tell_of_shortages(preload, ring->ring.memory);
        if (ring->thread->end) {
            retire(preload, i, ring->thread->end);
            continue;
        }
        preload_ring_drain(&ring->ring, limit);
        gap_log_take(preload->gaps, &ring->ring.losses);
    }
    preload->busiest_calls += most_calls;
    forget_ended(preload);
    return preload->rings->len ? limit - ANNOUNCED_AFTER_NS : limit;
}

static void flush(void *state)
{
    const struct preload_recording *preload = state;
    for (guint i = 0; i < preload->rings->len; i++)
        thread_entries_flush(((struct thread_ring *)preload->rings->pdata[i])->ring.entries);
}

static uint64_t cost(void *state)
{
    const struct preload_recording *preload = state;
    return (uint64_t)((double)preload->busiest_calls * preload->call_cost_ns);
}

static void set_enabled(void *state, bool enabled)
{
    struct preload_recording *preload = state;
    preload->has_ended = !enabled;
    if (enabled)
        preload->journal.start = clock_now();
}

static void describe(void *state, struct journal_stream *session)
{
    struct preload_recording *preload = state;
    mpi_append_settings(session, preload->config);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, preload->processes);
    for (const struct preloaded_process *process; g_hash_table_iter_next(&iterator, NULL, (void **)&process);)
        if (process->is_introduced)
            mpi_append_process(session, &process->introduction, false);
}

/* The command may run on, and must then be left in peace. */
static void finish(struct preload_recording *preload)
{
    g_clear_pointer(&preload->listener, preload_listener_free);
    while (preload->rings->len)
        retire(preload, 0, preload->limit);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, preload->threads);
    for (const struct followed_thread *thread; g_hash_table_iter_next(&iterator, NULL, (void **)&thread);)
        if (thread->tid == thread->pid)
            forget_process(preload, thread);
    coverage_report(preload->coverage, preload->journal.session);
}

static void set_journal(void *state, struct journal *journal)
{
    struct preload_recording *preload = state;
    if (!journal && preload->has_ended)
        finish(preload);
    for (guint i = 0; !journal && i < preload->rings->len; i++)
        preload_ring_end_journal(&((struct thread_ring *)preload->rings->pdata[i])->ring);
    preload->journal.journal = journal;
    preload->journal.session = preload->gaps->stream;
    preload->journal.generation++;
    preload->shortages = 0;
    for (guint i = 0; journal && i < preload->rings->len; i++)
        preload_ring_begin_journal(&((struct thread_ring *)preload->rings->pdata[i])->ring);
}

const struct source preload_source = {
    .traits = SOURCE_WITHOUT_BPF,
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .set_enabled = set_enabled,
    .drain = drain,
    .flush = flush,
    .task_changed = task_changed,
    .mapped = mapped,
    .cost = cost,
    .describe = describe,
    .set_journal = set_journal,
};
