/* MPI's tables in BPF, and who its ranks are. Its calls are a family of probes, and go the way of all calls.
 */
#include "record/skeleton.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "features/mpi/config.h"
#include "features/mpi/entries.h"
#include "features/mpi/launchers.h"
#include "features/mpi/libraries.h"
#include "record/source.h"

/* An LRU map sets some of its entries aside for each CPU. */
enum {
    PROCESSES_LEAST = 1024,
    PROCESSES_PER_CPU = 4,
    THREADS_LEAST = 2048,
    THREADS_PER_CPU = 144,
    OBJECTS_LEAST = 65536,
    OBJECTS_PER_CPU = 2048,
};

struct mpi_recording {
    const struct record_config *config;
    struct tracer_bpf *bpf;
    const struct processes *processes;
    GHashTable *found; /* the kernel's pids of those that were running already */
};

static bool is_wanted(const struct record_config *config)
{
    return mpi_config(config)->enabled;
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    struct tracer_bpf *bpf = setup->bpf;
    struct mpi_settings *settings = &bpf->rodata->mpi_settings;
    settings->host = g_str_hash(g_get_host_name());
    settings->profile = mpi_config(setup->config)->profile;
    settings->folds_polls = !setup->config->limits.no_filter;
    launcher_name_variables(settings);
    unsigned cpus = setup->cpu_count;
    bpf_map__set_max_entries(bpf->maps.mpi_functions, MPI_FUNCTIONS_MAX);
    bpf_map__set_max_entries(bpf->maps.mpi_processes, PROCESSES_LEAST + cpus * PROCESSES_PER_CPU);
    bpf_map__set_max_entries(bpf->maps.mpi_calls, THREADS_LEAST + cpus * THREADS_PER_CPU);
    bpf_map__set_max_entries(bpf->maps.mpi_chunks, THREADS_LEAST + cpus * THREADS_PER_CPU);
    bpf_map__set_max_entries(bpf->maps.mpi_objects, OBJECTS_LEAST + cpus * OBJECTS_PER_CPU);
    bpf_program__set_autoload(bpf->progs.mpi_exited, true);
    struct mpi_recording mpi = {setup->config, bpf, setup->processes, g_hash_table_new(NULL, NULL)};
    return g_memdup2(&mpi, sizeof mpi);
}

static void destroy(void *state)
{
    g_hash_table_unref(((struct mpi_recording *)state)->found);
    g_free(state);
}

static void task_changed(void *state, const struct task_record *record)
{
    struct mpi_recording *mpi = state;
    if (record->header.kind == RECORD_TASK_FOUND &&
        !(record->header.detail & (TASK_IS_KERNEL | TASK_IS_BYSTANDER)))
        g_hash_table_add(mpi->found, GUINT_TO_POINTER(record->pid));
    else if (record->header.kind == RECORD_TASK_BORN && record->tid == record->pid)
        g_hash_table_remove(mpi->found, GUINT_TO_POINTER(record->pid));
}

static void note_library(void *maps_library, const struct mapping_report *report)
{
    *(bool *)maps_library |= mpi_is_library_name(report->path);
}

/* A rank that hangs makes no call to be known by. A script around it has the same environment, but no
 * library. */
static bool describe_found(const struct process *process, struct journal_stream *session)
{
    bool maps_library = false;
    if (process)
        proc_read_mappings(process->ids.visible_pid, note_library, &maps_library);
    if (!maps_library)
        return false;
    struct mpi_process_record record = {.header.time = clock_now(), .pid = process->ids.pid};
    launcher_read_process(process->ids.visible_pid, &record);
    if (launcher_read_rank(&record, &(uint32_t){0}, &(uint32_t){0}))
        mpi_append_process(session, &record);
    return true;
}

static void describe(void *state, struct journal_stream *session)
{
    const struct mpi_recording *mpi = state;
    journal_append(
        session, &(struct journal_entry){.kind = ENTRY_MPI,
                                         ENTRY_FIELDS([MPI_IS_PROFILE] = mpi_config(mpi->config)->profile)});
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, mpi->found);
    for (void *pid; g_hash_table_iter_next(&iterator, &pid, NULL);)
        if (!describe_found(processes_find(mpi->processes, GPOINTER_TO_UINT(pid)), session))
            g_hash_table_iter_remove(&iterator);
    int map = bpf_map__fd(mpi->bpf->maps.mpi_processes);
    struct mpi_process process;
    for (uint32_t pid = 0; bpf_map_get_next_key(map, &pid, &pid) == 0;) {
        if (bpf_map_lookup_elem(map, &pid, &process) != 0 || !process.serial)
            continue;
        process.record.header.time = clock_now();
        mpi_append_process(session, &process.record);
    }
}

static void consume(G_GNUC_UNUSED void *state, const struct record_header *record,
                    struct journal_stream *stream)
{
    if (record->kind == RECORD_MPI_PROCESS)
        mpi_append_process(stream, (const void *)record);
    else if (record->kind == RECORD_MPI_EVENT)
        mpi_append_event(stream, (const void *)record);
}

const struct source mpi_source = {.is_wanted = is_wanted,
                                  .create = create,
                                  .destroy = destroy,
                                  .consume_beside_calls = consume,
                                  .task_changed = task_changed,
                                  .describe = describe};
