#include "record/output/size_limiter.h"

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

struct size_limiter {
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
    struct size_limiter_advice advice;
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

bool size_limiter_reserve(const struct size_config *config, const struct journal_file *file, GError **error)
{
    return !config->in_memory || journal_file_reserve(file, config->max_bytes + USUAL_SYMBOL_BYTES,
                                                      journal_bytes_most(config) + config->max_bytes, error);
}

struct size_limiter *size_limiter_new(const struct size_config *config, struct journal_file *file,
                                      GError **error)
{
    struct size_limiter *limiter = g_new0(struct size_limiter, 1);
    *limiter = (struct size_limiter){
        .config = config, .file = file ? *file : NO_JOURNAL_FILE, .began_at = clock_now(), .dump = -1};
    if (!file) {
        limiter->journal = journal_new_passing();
        return limiter;
    }
    *file = NO_JOURNAL_FILE;
    if (!config->in_memory) {
        limiter->journal = journal_new(limiter->file.descriptor);
        limiter->file.descriptor = -1;
        return limiter;
    }
    limiter->half_bytes = journal_bytes_most(config);
    limiter->buffer =
        mmap(NULL, 2 * limiter->half_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (limiter->buffer == MAP_FAILED) {
        fail(error, "cannot get %" G_GUINT64_FORMAT " MiB for --in-memory: %s.\nLower --max-size.",
             2 * limiter->half_bytes / MIB, g_strerror(errno));
        journal_file_close(&limiter->file);
        g_free(limiter);
        return NULL;
    }
    limiter->journal = journal_new_in((struct journal_store){-1, limiter->buffer, limiter->half_bytes});
    return limiter;
}

struct journal *size_limiter_journal(const struct size_limiter *limiter)
{
    return limiter->journal;
}

void size_limiter_describe(const struct size_limiter *limiter, struct journal_stream *session)
{
    const struct size_config *config = limiter->config;
    if (config->max_bytes || config->window_ns)
        journal_append(session, &(struct journal_entry){
                                    .kind = ENTRY_BUDGET,
                                    ENTRY_FIELDS([BUDGET_BYTES] = config->max_bytes, [BUDGET_WINDOW] =
                                                                                         config->window_ns)});
}

/* NULL, with errno, on failure. */
static struct journal *open_spare(struct size_limiter *limiter)
{
    if (limiter->buffer) {
        uint8_t *other =
            limiter->buffer + (limiter->snapshot.memory == limiter->buffer ? limiter->half_bytes : 0);
        return journal_new_in((struct journal_store){-1, other, limiter->half_bytes});
    }
    int file = journal_file_create_spare(&limiter->file);
    return file < 0 ? NULL : journal_new(file);
}

static struct journal *write_within_budget(struct size_limiter *limiter, struct thinning *thinning)
{
    uint64_t budget = limiter->config->max_bytes;
    for (int pass = 1;; pass++) {
        struct journal *spare = open_spare(limiter);
        if (!spare)
            return NULL;
        struct thinning_result result = thinning_write(thinning, spare);
        limiter->event_bytes = result.event_bytes;
        /* Deep stacks take more room in a journal than in an archive. */
        uint64_t size = MAX(result.estimate, result.event_bytes - MIN(result.event_bytes, CARRIED_ALLOWANCE));
        if (!budget || size <= budget || limiter->stop || pass == PASSES_MAX ||
            !thinning_tighten(thinning, (uint64_t)((double)result.estimate * (double)budget / (double)size)))
            return spare;
        journal_free(spare);
    }
}

/* The journal's name leads to a whole journal at every moment: the old one, until the new one is on the disk.
 */
static int replace_journal(struct size_limiter *limiter, struct journal *spare)
{
    uint64_t compacted_bytes = journal_size(spare);
    int failure = journal_replace_start(limiter->journal, limiter->snapshot.size, spare);
    if (!failure && !limiter->buffer && !journal_file_promote_spare(&limiter->file))
        failure = errno;
    limiter->compacted_bytes = compacted_bytes;
    return failure;
}

static void compact(struct size_limiter *limiter)
{
    uint64_t began = clock_now();
    struct journal_reader *reader = journal_reader_new_in(limiter->snapshot, NULL);
    if (!reader)
        return;
    struct thinning *thinning = thinning_new(reader, false, &limiter->stop);
    struct journal *spare = limiter->stop ? NULL : write_within_budget(limiter, thinning);
    int failure = limiter->stop ? 0 : spare ? replace_journal(limiter, spare) : errno;
    /* A journal that cannot be kept in bounds ends as on a full disk. */
    if (failure)
        journal_fail(limiter->journal, failure);
    unsigned level = thinning_level(thinning, DETAIL_CALLS);
    limiter->advice =
        (struct size_limiter_advice){thinning_halvings_due(thinning), level ? UINT64_C(1) << level : 0};
    g_clear_pointer(&spare, journal_free);
    thinning_free(thinning);
    journal_reader_free(reader);
    uint64_t now = clock_now();
    limiter->rested_at = now + REST_FACTOR * (now - began);
    message_detail("compacted the journal from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT
                   " bytes in %.3f s",
                   limiter->snapshot.size, limiter->compacted_bytes, (double)(now - began) / 1e9);
}

static void write_dump(struct size_limiter *limiter)
{
    struct journal *dump = journal_new(limiter->dump);
    journal_append_from(dump, &limiter->snapshot, 0, limiter->snapshot.size);
    struct journal_stream *session = journal_stream_new(dump, STREAM_SESSION, 0);
    journal_append(session, &(struct journal_entry){.kind = ENTRY_FINISHED,
                                                    .time = limiter->dump_time,
                                                    ENTRY_FIELDS([FINISHED_IS_DUMP] = true)});
    journal_stream_free(session);
    if (journal_error(dump))
        message_warning("cannot write all of the dump: %s.\nFree some space.",
                        g_strerror(journal_error(dump)));
    journal_free(dump);
}

static void *work(void *context)
{
    struct size_limiter *limiter = context;
    (limiter->worker_dumps ? write_dump : compact)(limiter);
    limiter->worker_done = true;
    return NULL;
}

static void start_worker(struct size_limiter *limiter, bool dumps)
{
    limiter->snapshot = journal_snapshot(limiter->journal);
    limiter->worker_dumps = dumps;
    limiter->worker_done = false;
    limiter->advice = (struct size_limiter_advice){0};
    limiter->worker = g_thread_new("compactor", work, limiter);
}

static void join_worker(struct size_limiter *limiter)
{
    if (!limiter->worker)
        return;
    g_thread_join(g_steal_pointer(&limiter->worker));
    if (limiter->worker_dumps)
        limiter->dump = -1;
}

struct size_limiter_advice size_limiter_tend(struct size_limiter *limiter, uint64_t now)
{
    if (limiter->worker && limiter->worker_done) {
        join_worker(limiter);
        return limiter->advice;
    }
    /* The symbol writer syncs when it has caught up with the binaries; one sync may have been under way. */
    if (!limiter->worker && limiter->dump >= 0 && now >= limiter->dump_time + DUMP_DELAY &&
        journal_sync_count(limiter->journal) >= limiter->dump_syncs + 2)
        start_worker(limiter, true);
    return (struct size_limiter_advice){0};
}

bool size_limiter_is_due(const struct size_limiter *limiter, uint64_t now)
{
    const struct size_config *config = limiter->config;
    if (limiter->worker || limiter->dump >= 0 || limiter->stop || journal_error(limiter->journal))
        return false;
    uint64_t growth =
        journal_size(limiter->journal) - MIN(limiter->compacted_bytes, journal_size(limiter->journal));
    if (config->max_bytes && (growth >= MAX(config->max_bytes / 2, URGENT_GROWTH_LEAST) ||
                              (growth >= config->max_bytes / 8 && now >= limiter->rested_at)))
        return true;
    return config->window_ns && now - limiter->began_at > config->window_ns &&
           growth >= MAX(limiter->event_bytes, WINDOW_GROWTH_LEAST);
}

void size_limiter_compact(struct size_limiter *limiter)
{
    start_worker(limiter, false);
}

void size_limiter_dump(struct size_limiter *limiter, int file, uint64_t time)
{
    limiter->dump = file;
    limiter->dump_time = time;
    limiter->dump_syncs = journal_sync_count(limiter->journal);
}

bool size_limiter_is_dumping(const struct size_limiter *limiter)
{
    return limiter->dump >= 0;
}

bool size_limiter_is_working(const struct size_limiter *limiter)
{
    return limiter->worker && !limiter->worker_done;
}

void size_limiter_stop(struct size_limiter *limiter)
{
    limiter->stop = true;
}

int size_limiter_close(struct size_limiter *limiter)
{
    join_worker(limiter);
    limiter->snapshot = journal_snapshot(limiter->journal);
    /* The dump's end is read after the journal's, and so counts. */
    if (limiter->dump >= 0)
        write_dump(limiter);
    int failure = limiter->file.output ? journal_file_finish(&limiter->file, &limiter->snapshot) : 0;
    failure = failure ? failure : journal_error(limiter->journal);
    if (limiter->buffer)
        munmap(limiter->buffer, 2 * limiter->half_bytes);
    journal_file_close(&limiter->file);
    journal_free(limiter->journal);
    g_free(limiter);
    return failure;
}
