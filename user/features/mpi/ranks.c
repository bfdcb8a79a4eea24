/* Who is which rank, by the launcher's environment. It needs no option, and no call by the rank. */
#include "base/clock.h"
#include "features/mpi/entries.h"
#include "features/mpi/launchers.h"
#include "features/mpi/libraries.h"
#include "record/source.h"

enum {
    CPU_OF_GUESSES = 0xfff1 /* of a stream that no CPU has */
};

struct rank_guesses {
    const struct processes *processes;
    GHashTable *found;   /* the kernel's pids of those that were running already, until they are looked at */
    GHashTable *records; /* by the kernel's pid */
    struct journal_stream *stream;
};

static bool is_wanted(G_GNUC_UNUSED const struct record_config *config)
{
    return true;
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    struct rank_guesses guesses = {setup->processes, g_hash_table_new(NULL, NULL),
                                   g_hash_table_new_full(NULL, NULL, NULL, g_free), NULL};
    return g_memdup2(&guesses, sizeof guesses);
}

static void destroy(void *state)
{
    struct rank_guesses *guesses = state;
    g_hash_table_unref(guesses->found);
    g_hash_table_unref(guesses->records);
    g_free(guesses);
}

static void task_changed(void *state, const struct task_record *record)
{
    struct rank_guesses *guesses = state;
    enum record_kind kind = record->header.kind;
    void *pid = GUINT_TO_POINTER(record->pid);
    if (kind == RECORD_TASK_FOUND && !(record->header.detail & (TASK_IS_KERNEL | TASK_IS_BYSTANDER)))
        g_hash_table_add(guesses->found, pid);
    else if (kind == RECORD_TASK_BORN && record->tid == record->pid)
        g_hash_table_remove(guesses->records, pid);
}

/* A script around a rank has the same environment, but no library. NULL unless it is a rank. */
static const struct mpi_process_record *guess(struct rank_guesses *guesses, const struct process *process,
                                              uint64_t time)
{
    struct mpi_process_record record = {.header.time = time, .pid = process->ids.pid};
    launcher_read_process(process->ids.visible_pid, &record);
    if (!launcher_read_rank(&record, &(uint32_t){0}, &(uint32_t){0}))
        return NULL;
    void *kept = g_memdup2(&record, sizeof record);
    g_hash_table_insert(guesses->records, GUINT_TO_POINTER(record.pid), kept);
    return kept;
}

static void mapped(void *state, uint32_t visible_pid, const struct mapping_report *report, uint64_t time)
{
    struct rank_guesses *guesses = state;
    const struct process *process =
        mpi_is_library_name(report->path) ? processes_find_visible(guesses->processes, visible_pid) : NULL;
    const struct mpi_process_record *record = process ? guess(guesses, process, time) : NULL;
    if (!record || !guesses->stream)
        return;
    mpi_append_process(guesses->stream, record, true);
    journal_flush(guesses->stream);
}

static bool maps_mpi(const struct process *process)
{
    const GArray *mappings = process->space.current;
    for (guint i = 0; i < mappings->len; i++)
        if (mpi_is_library_name(g_array_index(mappings, struct mapping, i).binary->path))
            return true;
    return false;
}

static void describe(void *state, struct journal_stream *session)
{
    struct rank_guesses *guesses = state;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, guesses->found);
    for (void *pid; g_hash_table_iter_next(&iterator, &pid, NULL); g_hash_table_iter_remove(&iterator)) {
        const struct process *process = processes_find(guesses->processes, GPOINTER_TO_UINT(pid));
        if (process && maps_mpi(process))
            guess(guesses, process, clock_now());
    }
    g_hash_table_iter_init(&iterator, guesses->records);
    for (void *pid, *record; g_hash_table_iter_next(&iterator, &pid, &record);) {
        if (processes_find(guesses->processes, GPOINTER_TO_UINT(pid)))
            mpi_append_process(session, record, true);
        else
            g_hash_table_iter_remove(&iterator);
    }
}

static void set_journal(void *state, struct journal *journal)
{
    struct rank_guesses *guesses = state;
    g_clear_pointer(&guesses->stream, journal_stream_free);
    if (journal)
        guesses->stream = journal_stream_new(journal, STREAM_CALLS, CPU_OF_GUESSES);
}

const struct source ranks_source = {
    .traits = SOURCE_WITHOUT_BPF | SOURCE_CAN_WAIT | SOURCE_ONLY_POLLS,
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .task_changed = task_changed,
    .mapped = mapped,
    .describe = describe,
    .set_journal = set_journal,
};
