#include "record/polling/polled.h"

#include "base/clock.h"
#include "base/feature.h"
#include "base/message.h"
#include "call_records.h"

#define FLUSH_INTERVAL (400 * NS_PER_MS)
#define SLOW_READ (2 * NS_PER_S)
#define LAST_PATIENCE (3 * NS_PER_S)

/* How long the recording stands still for a read. The last is awaited again once the end is fixed. */
static const uint64_t pause_ns[] = {
    [POLL_FIRST] = 200 * NS_PER_MS, [POLL_ROTATION] = 50 * NS_PER_MS, [POLL_LAST] = 100 * NS_PER_MS};

struct poll_thread {
    const struct poller *poller;
    void *state;
    struct series_log *log;
    uint64_t interval_ns;
    uint64_t patience_ns;
    GThread *thread;
    unsigned notices_written;
    bool was_slow; /* in this journal */

    GMutex lock;
    GCond changed;
    enum poll_reason reason; /* of the latest request */
    unsigned requested;
    unsigned served;
    _Atomic uint64_t reading_since; /* or 0 */
};

struct polled {
    GPtrArray *workers;
    struct journal_stream *session;
    bool has_begun;
    uint64_t ended_at; /* or 0 */
};

static bool wait_until(struct poll_thread *worker, uint64_t time)
{
    uint64_t now = clock_now();
    return now < time && g_cond_wait_until(&worker->changed, &worker->lock,
                                           g_get_monotonic_time() + (int64_t)((time - now) / NS_PER_US) + 1);
}

static void *run(void *context)
{
    struct poll_thread *worker = context;
    uint64_t due = clock_now();
    uint64_t flushed_at = 0;
    enum poll_reason reason = POLL_FIRST;
    g_mutex_lock(&worker->lock);
    for (unsigned serving = 1;; serving = worker->requested) {
        g_mutex_unlock(&worker->lock);
        worker->reading_since = clock_now();
        series_log_set_time(worker->log, worker->reading_since);
        worker->poller->read(worker->state, reason);
        worker->reading_since = 0;
        /* Readings that a slow one has displaced are left out. */
        uint64_t now = clock_now();
        if (due <= now)
            due += ((now - due) / worker->interval_ns + 1) * worker->interval_ns;
        if (due > flushed_at + FLUSH_INTERVAL) {
            series_log_flush(worker->log);
            flushed_at = now;
        }
        g_mutex_lock(&worker->lock);
        worker->served = serving;
        g_cond_broadcast(&worker->changed);
        if (reason == POLL_LAST)
            break;
        while (worker->requested == serving && wait_until(worker, due))
            continue;
        reason = worker->requested == serving ? POLL_INTERVAL : worker->reason;
    }
    g_mutex_unlock(&worker->lock);
    return NULL;
}

static bool await_read(struct poll_thread *worker, uint64_t deadline)
{
    g_mutex_lock(&worker->lock);
    while (worker->served != worker->requested && wait_until(worker, deadline))
        continue;
    bool is_done = worker->served == worker->requested;
    g_mutex_unlock(&worker->lock);
    return is_done;
}

static void read_all(const struct polled *polled, enum poll_reason reason)
{
    for (guint i = 0; i < polled->workers->len; i++) {
        struct poll_thread *worker = polled->workers->pdata[i];
        g_mutex_lock(&worker->lock);
        worker->reason = reason;
        worker->requested++;
        g_cond_broadcast(&worker->changed);
        g_mutex_unlock(&worker->lock);
        if (!worker->thread)
            worker->thread = g_thread_new("poller", run, worker);
    }
    uint64_t deadline = clock_now() + pause_ns[reason];
    for (guint i = 0; i < polled->workers->len; i++)
        await_read(polled->workers->pdata[i], deadline);
}

static void free_worker(void *pointer)
{
    struct poll_thread *worker = pointer;
    /* A thread cannot be taken out of a read that hangs, so it keeps all that it may still touch. */
    if (worker->thread && !await_read(worker, 0))
        return;
    if (worker->thread)
        g_thread_join(worker->thread);
    if (worker->state)
        worker->poller->destroy(worker->state);
    series_log_free(worker->log);
    g_mutex_clear(&worker->lock);
    g_cond_clear(&worker->changed);
    g_free(worker);
}

static unsigned wanted_count(const struct poller *poller, const struct record_config *config)
{
    if (!poller->is_wanted(config))
        return 0;
    return poller->count ? poller->count(config) : 1;
}

bool polled_is_asked_for(const struct record_config *config)
{
    FOR_FEATURE_PARTS (poller, poller, pollers)
        if (!poller->is_default && wanted_count(poller, config))
            return true;
    return false;
}

static bool is_wanted(const struct record_config *config)
{
    FOR_FEATURE_PARTS (poller, poller, pollers)
        if (wanted_count(poller, config))
            return true;
    return false;
}

enum {
    FIRST_READINGS_KEPT = 20
};

static void add_worker(struct polled *polled, const struct poller *poller, unsigned index,
                       const struct source_setup *source, GError **error)
{
    struct poll_thread *worker = g_new0(struct poll_thread, 1);
    g_mutex_init(&worker->lock);
    g_cond_init(&worker->changed);
    worker->poller = poller;
    worker->log = series_log_new(polled->workers->len);
    if (source->config->limits.filters & FILTER_VALUES)
        series_log_skip_repeats(worker->log, FIRST_READINGS_KEPT);
    struct poller_setup setup = {
        source, source->config, worker->log, index, config_poll_interval(source->config), LAST_PATIENCE};
    worker->state = poller->create(&setup, error);
    worker->interval_ns = setup.interval_ns;
    worker->patience_ns = setup.patience_ns;
    if (worker->state)
        g_ptr_array_add(polled->workers, worker);
    else
        free_worker(worker);
}

static void set_enabled(void *state, bool enabled)
{
    struct polled *polled = state;
    if (enabled || !polled->has_begun || polled->ended_at)
        return;
    polled->ended_at = clock_now();
    read_all(polled, POLL_LAST);
}

static void destroy(void *state)
{
    struct polled *polled = state;
    set_enabled(polled, false);
    g_ptr_array_unref(polled->workers);
    g_free(polled);
}

static void *create(const struct source_setup *setup, GError **error)
{
    struct polled *polled = g_new0(struct polled, 1);
    polled->workers = g_ptr_array_new_with_free_func(free_worker);
    FOR_FEATURE_PARTS (poller, poller, pollers)
        for (unsigned index = 0; !*error && index < wanted_count(poller, setup->config); index++)
            add_worker(polled, poller, index, setup, error);
    if (*error)
        g_clear_pointer(&polled, destroy);
    return polled;
}

static void write_notices(struct poll_thread *worker, bool is_slow, struct journal_stream *session)
{
    worker->notices_written = series_log_write_notices(worker->log, worker->notices_written, session);
    if (worker->was_slow || !is_slow)
        return;
    worker->was_slow = true;
    g_autofree char *text =
        g_strdup_printf("reading %s stalled for seconds, so some values are missing.", worker->poller->name);
    journal_append(session, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {text}});
}

static bool await_last_read(struct poll_thread *worker, uint64_t ended_at)
{
    uint64_t deadline = ended_at + worker->patience_ns;
    if (worker->patience_ns > LAST_PATIENCE && !await_read(worker, MIN(deadline, ended_at + SLOW_READ)))
        message_notice("waiting for the last values of %s; --plugin-timeout limits that.",
                       worker->poller->name);
    return await_read(worker, deadline);
}

static void set_journal(void *state, struct journal *journal)
{
    struct polled *polled = state;
    if (!journal && polled->has_begun && !polled->ended_at)
        read_all(polled, POLL_ROTATION);
    for (guint i = 0; i < polled->workers->len; i++) {
        struct poll_thread *worker = polled->workers->pdata[i];
        if (!journal && polled->ended_at && polled->session)
            write_notices(worker, !await_last_read(worker, polled->ended_at), polled->session);
        series_log_set_journal(worker->log, journal);
        worker->notices_written = 0;
        worker->was_slow = false;
    }
    polled->session = NULL;
    if (journal && !polled->has_begun) {
        polled->has_begun = true;
        read_all(polled, POLL_FIRST);
    }
}

static void task_changed(void *state, const struct task_record *record)
{
    const struct polled *polled = state;
    for (guint i = 0; i < polled->workers->len; i++) {
        const struct poll_thread *worker = polled->workers->pdata[i];
        if (worker->poller->task_changed)
            worker->poller->task_changed(worker->state, record);
    }
}

static void tidy(void *state, uint64_t now, struct journal_stream *session)
{
    struct polled *polled = state;
    polled->session = session;
    for (guint i = 0; session && i < polled->workers->len; i++) {
        struct poll_thread *worker = polled->workers->pdata[i];
        uint64_t since = worker->reading_since;
        write_notices(worker, since && since + SLOW_READ < now, session);
    }
}

const struct source polled_source = {
    .traits = SOURCE_WITHOUT_BPF | SOURCE_ONLY_POLLS,
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .set_enabled = set_enabled,
    .task_changed = task_changed,
    .set_journal = set_journal,
    .tidy = tidy,
};
