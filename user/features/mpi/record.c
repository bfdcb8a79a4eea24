/* MPI's tables in BPF. Its calls are a family of probes, and go the way of all calls. */
#include "record/skeleton.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "features/mpi/config.h"
#include "features/mpi/entries.h"
#include "features/mpi/launchers.h"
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
};

static bool is_wanted(const struct record_config *config)
{
    return mpi_config(config)->is_probed;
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
    struct mpi_recording mpi = {setup->config, bpf};
    return g_memdup2(&mpi, sizeof mpi);
}

static void describe(void *state, struct journal_stream *session)
{
    const struct mpi_recording *mpi = state;
    mpi_append_settings(session, mpi->config);
    int map = bpf_map__fd(mpi->bpf->maps.mpi_processes);
    struct probed_rank process;
    for (uint32_t pid = 0; bpf_map_get_next_key(map, &pid, &pid) == 0;) {
        if (bpf_map_lookup_elem(map, &pid, &process) != 0 || !process.serial)
            continue;
        process.record.header.time = clock_now();
        mpi_append_process(session, &process.record, false);
    }
}

static void consume(G_GNUC_UNUSED void *state, const struct record_header *record,
                    struct journal_stream *stream)
{
    if (record->kind == RECORD_MPI_PROCESS)
        mpi_append_process(stream, (const void *)record, false);
    if (record->kind != RECORD_MPI_EVENT)
        return;
    const struct mpi_event_record *sent = (const void *)record;
    mpi_append_event(stream, &(struct mpi_event_place){record->time, sent->begin, sent->tid, sent->function},
                     &sent->event, NULL);
}

const struct source mpi_source = {.is_wanted = is_wanted,
                                  .create = create,
                                  .destroy = g_free,
                                  .consume_beside_calls = consume,
                                  .describe = describe};
