#include "record/output/keeper.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/units.h"
#include "journal/thinning/thinning.h"

/* For symbols, and for what arrives during a compaction. */
#define MEMORY_ALLOWANCE (2 * SYMBOLS_ALLOWANCE)
/* Of that, for live threads and open files, which later entries build on. */
#define CARRIED_ALLOWANCE (4 * MIB)
#define USUAL_SYMBOL_BYTES (4 * MIB)
#define URGENT_GROWTH_LEAST MIB
#define WINDOW_GROWTH_LEAST (256 * KIB)
/* Pollers flush this often, and a dump should have their last readings. */
#define DUMP_DELAY (500 * NS_PER_MS)

enum {
    REST_FACTOR = 20, /* unless it is urgent, compacting takes a twentieth of a CPU at most */
    PASSES_MAX = 64,
};

struct keeper {
    const struct size_config *config;
    struct journal *journal;
    struct journal_file file;
    uint8_t *buffer; /* two halves, of which the journal is in one */
    uint64_t half_bytes;
    uint64_t began_at;

    GThread *worker;
    atomic_bool worker_done;
    atomic_bool stop;
    struct journal_store snapshot;
    struct keeper_advice advice;
    uint64_t compacted_bytes; /* of the journal, as the last compaction left its snapshot */
    uint64_t event_bytes;     /* among those */
    uint64_t rested_at;

    int dump; /* -1 for none */
    uint64_t dump_time;
    uint64_t dump_syncs;
    bool worker_dumps;
};

static uint64_t journal_bytes_most(const struct size_config *config)
{
    return 2 * config->max_bytes + MEMORY_ALLOWANCE;
}

bool keeper_reserve(const struct size_config *config, const struct journal_file *file, GError **error)
{
    return !config->in_memory || journal_file_reserve(file, config->max_bytes + USUAL_SYMBOL_BYTES,
                                                      journal_bytes_most(config) + config->max_bytes, error);
}

struct keeper *keeper_new(const struct size_config *config, struct journal_file *file, GError **error)
{
    struct keeper *keeper = g_new0(struct keeper, 1);
    *keeper = (struct keeper){
        .config = config, .file = file ? *file : NO_JOURNAL_FILE, .began_at = clock_now(), .dump = -1};
    if (!file) {
        keeper->journal = journal_new_passing();
        return keeper;
    }
    *file = NO_JOURNAL_FILE;
    if (!config->in_memory) {
        keeper->journal = journal_new(keeper->file.descriptor);
        keeper->file.descriptor = -1;
        return keeper;
    }
    keeper->half_bytes = journal_bytes_most(config);
    keeper->buffer =
        mmap(NULL, 2 * keeper->half_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (keeper->buffer == MAP_FAILED) {
        fail(error, "cannot get %" G_GUINT64_FORMAT " MiB for --in-memory: %s.\nLower --max-size.",
             2 * keeper->half_bytes / MIB, g_strerror(errno));
        journal_file_close(&keeper->file);
        g_free(keeper);
        return NULL;
    }
    keeper->journal = journal_new_in((struct journal_store){-1, keeper->buffer, keeper->half_bytes});
    return keeper;
}

struct journal *keeper_journal(const struct keeper *keeper)
{
    return keeper->journal;
}

void keeper_describe(const struct keeper *keeper, struct journal_stream *session)
{
    const struct size_config *config = keeper->config;
    if (config->max_bytes || config->window_ns)
        journal_append(session, &(struct journal_entry){
                                    .kind = ENTRY_BUDGET,
                                    ENTRY_FIELDS([BUDGET_BYTES] = config->max_bytes, [BUDGET_WINDOW] =
                                                                                         config->window_ns)});
}

/* NULL, with errno, on failure. */
static struct journal *open_spare(struct keeper *keeper)
{
    if (keeper->buffer) {
        uint8_t *other =
            keeper->buffer + (keeper->snapshot.memory == keeper->buffer ? keeper->half_bytes : 0);
        return journal_new_in((struct journal_store){-1, other, keeper->half_bytes});
    }
    int file = journal_file_create_spare(&keeper->file);
    return file < 0 ? NULL : journal_new(file);
}

static struct journal *write_within_budget(struct keeper *keeper, struct thinning *thinning)
{
    uint64_t budget = keeper->config->max_bytes;
    for (int pass = 1;; pass++) {
        struct journal *spare = open_spare(keeper);
        if (!spare)
            return NULL;
        struct thinning_result result = thinning_write(thinning, spare);
        keeper->event_bytes = result.event_bytes;
        /* Deep stacks take more room in a journal than in an archive. */
        uint64_t size = MAX(result.estimate, result.event_bytes - MIN(result.event_bytes, CARRIED_ALLOWANCE));
        if (!budget || size <= budget || keeper->stop || pass == PASSES_MAX ||
            !thinning_tighten(thinning, (uint64_t)((double)result.estimate * (double)budget / (double)size)))
            return spare;
        journal_free(spare);
    }
}

/* The journal's name leads to a whole journal at every moment: the old one, until the new one is on the disk.
 */
static int replace_journal(struct keeper *keeper, struct journal *spare)
{
    uint64_t compacted_bytes = journal_size(spare);
    int failure = journal_replace_start(keeper->journal, keeper->snapshot.size, spare);
    if (!failure && !keeper->buffer && !journal_file_promote_spare(&keeper->file))
        failure = errno;
    keeper->compacted_bytes = compacted_bytes;
    return failure;
}

static void compact(struct keeper *keeper)
{
    uint64_t began = clock_now();
    struct journal_reader *reader = journal_reader_new_in(keeper->snapshot, NULL);
    if (!reader)
        return;
    struct thinning *thinning = thinning_new(reader, false, &keeper->stop);
    struct journal *spare = keeper->stop ? NULL : write_within_budget(keeper, thinning);
    int failure = keeper->stop ? 0 : spare ? replace_journal(keeper, spare) : errno;
    /* A journal that cannot be kept in bounds ends as on a full disk. */
    if (failure)
        journal_fail(keeper->journal, failure);
    unsigned level = thinning_level(thinning, DETAIL_CALLS);
    keeper->advice =
        (struct keeper_advice){thinning_halvings_due(thinning), level ? UINT64_C(1) << level : 0};
    g_clear_pointer(&spare, journal_free);
    thinning_free(thinning);
    journal_reader_free(reader);
    uint64_t now = clock_now();
    keeper->rested_at = now + REST_FACTOR * (now - began);
    message_detail("compacted the journal from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT
                   " bytes in %.3f s",
                   keeper->snapshot.size, keeper->compacted_bytes, (double)(now - began) / 1e9);
}

static void write_dump(struct keeper *keeper)
{
    struct journal *dump = journal_new(keeper->dump);
    journal_append_from(dump, &keeper->snapshot, 0, keeper->snapshot.size);
    struct journal_stream *session = journal_stream_new(dump, STREAM_SESSION, 0);
    journal_append(session, &(struct journal_entry){.kind = ENTRY_FINISHED,
                                                    .time = keeper->dump_time,
                                                    ENTRY_FIELDS([FINISHED_IS_DUMP] = true)});
    journal_stream_free(session);
    if (journal_error(dump))
        message_warning("cannot write all of the dump: %s.\nFree some space.",
                        g_strerror(journal_error(dump)));
    journal_free(dump);
}

static void *work(void *context)
{
    struct keeper *keeper = context;
    (keeper->worker_dumps ? write_dump : compact)(keeper);
    keeper->worker_done = true;
    return NULL;
}

static void start_worker(struct keeper *keeper, bool dumps)
{
    keeper->snapshot = journal_snapshot(keeper->journal);
    keeper->worker_dumps = dumps;
    keeper->worker_done = false;
    keeper->advice = (struct keeper_advice){0};
    keeper->worker = g_thread_new("keeper", work, keeper);
}

static void join_worker(struct keeper *keeper)
{
    if (!keeper->worker)
        return;
    g_thread_join(g_steal_pointer(&keeper->worker));
    if (keeper->worker_dumps)
        keeper->dump = -1;
}

struct keeper_advice keeper_tend(struct keeper *keeper, uint64_t now)
{
    if (keeper->worker && keeper->worker_done) {
        join_worker(keeper);
        return keeper->advice;
    }
    /* The saver syncs when it has caught up with the binaries; one sync may have been under way. */
    if (!keeper->worker && keeper->dump >= 0 && now >= keeper->dump_time + DUMP_DELAY &&
        journal_sync_count(keeper->journal) >= keeper->dump_syncs + 2)
        start_worker(keeper, true);
    return (struct keeper_advice){0};
}

bool keeper_is_due(const struct keeper *keeper, uint64_t now)
{
    const struct size_config *config = keeper->config;
    if (keeper->worker || keeper->dump >= 0 || keeper->stop || journal_error(keeper->journal))
        return false;
    uint64_t growth =
        journal_size(keeper->journal) - MIN(keeper->compacted_bytes, journal_size(keeper->journal));
    if (config->max_bytes && (growth >= MAX(config->max_bytes / 2, URGENT_GROWTH_LEAST) ||
                              (growth >= config->max_bytes / 8 && now >= keeper->rested_at)))
        return true;
    return config->window_ns && now - keeper->began_at > config->window_ns &&
           growth >= MAX(keeper->event_bytes, WINDOW_GROWTH_LEAST);
}

void keeper_compact(struct keeper *keeper)
{
    start_worker(keeper, false);
}

void keeper_dump(struct keeper *keeper, int file, uint64_t time)
{
    keeper->dump = file;
    keeper->dump_time = time;
    keeper->dump_syncs = journal_sync_count(keeper->journal);
}

bool keeper_is_dumping(const struct keeper *keeper)
{
    return keeper->dump >= 0;
}

bool keeper_is_working(const struct keeper *keeper)
{
    return keeper->worker && !keeper->worker_done;
}

void keeper_stop(struct keeper *keeper)
{
    keeper->stop = true;
}

int keeper_close(struct keeper *keeper)
{
    join_worker(keeper);
    keeper->snapshot = journal_snapshot(keeper->journal);
    /* The dump's end is read after the journal's, and so counts. */
    if (keeper->dump >= 0)
        write_dump(keeper);
    int failure = keeper->file.output ? journal_file_finish(&keeper->file, &keeper->snapshot) : 0;
    failure = failure ? failure : journal_error(keeper->journal);
    if (keeper->buffer)
        munmap(keeper->buffer, 2 * keeper->half_bytes);
    journal_file_close(&keeper->file);
    journal_free(keeper->journal);
    g_free(keeper);
    return failure;
}
