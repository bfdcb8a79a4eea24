/*
 * What pidstat shows, for the processes in scope. A thread of ours polls, exits come through the rings, and
 * the main thread puts both in order.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/kernel_files.h"
#include "features/sysstat/config.h"
#include "features/sysstat/process_totals.h"
#include "record/skeleton.h"
#include "record/source.h"

#define FLUSH_INTERVAL (400 * NS_PER_MS)

enum {
    STREAM_NUMBER = (1 << STREAM_CPU_BITS) - 1, /* pollers count theirs from 0 */
    READ_BYTES = 32 * 1024,
    WAITING_BYTES_MAX = 32 * 1024 * 1024,
};

struct poll {
    uint64_t time;
    GByteArray *records;
};

struct process_source {
    struct tracer_bpf *bpf;
    uint64_t interval_ns;
    struct series_log *log;
    struct process_totals *totals;
    unsigned notices_written;
    uint64_t limit; /* of the last round */
    uint64_t polled_at;
    uint64_t flushed_at;
    bool is_flushed;

    GThread *thread; /* from the first journal on */
    GMutex lock;
    GCond stop_requested;
    bool stops;
    uint64_t polling_since; /* or 0 */
    GQueue polls;
    size_t waiting_bytes;
    GArray *exits;
};

static bool is_wanted(const struct record_config *config)
{
    return sysstat_wants(sysstat_config(config), SYSSTAT_PROCESSES) && !config->without_bpf;
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    bpf_program__set_autoload(setup->bpf->progs.poll_usage, true);
    bpf_program__set_autoload(setup->bpf->progs.usage_at_exec, true);
    bpf_program__set_autoload(setup->bpf->progs.usage_at_exit, true);
    struct process_source *source = g_new0(struct process_source, 1);
    source->bpf = setup->bpf;
    source->interval_ns = config_poll_interval(setup->config);
    source->log = series_log_new(STREAM_NUMBER);
    g_autofree char *delay_accounting = kernel_file_read("/proc/sys/kernel/task_delayacct");
    source->totals = process_totals_new(source->log, g_strcmp0(delay_accounting, "1") == 0);
    source->exits = g_array_new(FALSE, FALSE, sizeof(struct usage_record));
    g_mutex_init(&source->lock);
    g_cond_init(&source->stop_requested);
    return source;
}

static void free_poll(void *pointer)
{
    g_byte_array_unref(((struct poll *)pointer)->records);
    g_free(pointer);
}

/* NULL on failure. */
static struct poll *take_poll(const struct process_source *source)
{
    struct poll *poll = g_new(struct poll, 1);
    *poll = (struct poll){clock_now(), g_byte_array_new()};
    AUTO_CLOSE int iterator = bpf_iter_create(bpf_link__fd(source->bpf->links.poll_usage));
    ssize_t count = -1;
    while (iterator >= 0) {
        uint8_t bytes[READ_BYTES];
        count = read(iterator, bytes, sizeof bytes);
        g_byte_array_append(poll->records, bytes, (guint)MAX(count, 0));
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            break;
    }
    if (count == 0)
        return poll;
    series_log_notice(source->log, "Some readings of the processes' statistics failed: %s.",
                      g_strerror(errno));
    free_poll(poll);
    return NULL;
}

static void *run(void *context)
{
    struct process_source *source = context;
    int64_t interval_us = (int64_t)(source->interval_ns / NS_PER_US);
    int64_t due = g_get_monotonic_time() + interval_us;
    g_mutex_lock(&source->lock);
    while (!source->stops) {
        if (g_cond_wait_until(&source->stop_requested, &source->lock, due))
            continue;
        bool has_room = source->waiting_bytes < WAITING_BYTES_MAX;
        source->polling_since = clock_now();
        g_mutex_unlock(&source->lock);
        struct poll *poll = has_room ? take_poll(source) : NULL;
        if (!has_room)
            series_log_notice(source->log,
                              "Some readings of the processes' statistics were left out. Raise -i.");
        due += ((g_get_monotonic_time() - due) / interval_us + 1) * interval_us;
        g_mutex_lock(&source->lock);
        source->polling_since = 0;
        if (poll) {
            g_queue_push_tail(&source->polls, poll);
            source->waiting_bytes += poll->records->len;
        }
    }
    g_mutex_unlock(&source->lock);
    return NULL;
}

static void destroy(void *state)
{
    struct process_source *source = state;
    g_mutex_lock(&source->lock);
    source->stops = true;
    g_cond_signal(&source->stop_requested);
    g_mutex_unlock(&source->lock);
    g_clear_pointer(&source->thread, g_thread_join);
    g_queue_clear_full(&source->polls, free_poll);
    g_array_unref(source->exits);
    process_totals_free(source->totals);
    series_log_free(source->log);
    g_mutex_clear(&source->lock);
    g_cond_clear(&source->stop_requested);
    g_free(source);
}

static void queue_exit(struct process_source *source, const struct usage_record *record)
{
    g_mutex_lock(&source->lock);
    g_array_append_vals(source->exits, record, 1);
    g_mutex_unlock(&source->lock);
}

static void consume(void *state, const struct record_header *record,
                    G_GNUC_UNUSED const struct delivery *delivery)
{
    queue_exit(state, (const void *)record);
}

/* It has the CPU time that the exit itself took. */
static void task_changed(void *state, const struct task_record *record)
{
    if (record->header.kind == RECORD_TASK_EXITED)
        queue_exit(state, &(struct usage_record){.header = {.time = record->header.time, .kind = USAGE_ENDED},
                                                 .address = record->address,
                                                 .cpu_time = record->cpu_time});
}

/* Leaves out threads that the journal cannot know yet, and frees the poll. */
static void apply_poll(struct process_source *source, struct poll *poll, uint64_t born_by, bool everyone)
{
    struct usage_record *records = (void *)poll->records->data;
    size_t kept = 0;
    for (size_t i = 0; i < poll->records->len / sizeof *records; i++)
        if (records[i].start_time <= born_by && kept++ != i)
            records[kept - 1] = records[i];
    process_totals_poll(source->totals, poll->time, records, kept, everyone);
    source->is_flushed = false;
    source->polled_at = poll->time;
    free_poll(poll);
}

static void apply_polls_before(struct process_source *source, uint64_t time)
{
    for (struct poll *poll; (poll = g_queue_peek_head(&source->polls)) && poll->time < time;) {
        g_queue_pop_head(&source->polls);
        source->waiting_bytes -= poll->records->len;
        if (poll->time > source->polled_at)
            apply_poll(source, poll, poll->time, false);
        else
            free_poll(poll);
    }
}

static int compare_times(const void *one, const void *other)
{
    uint64_t first = ((const struct record_header *)one)->time;
    uint64_t second = ((const struct record_header *)other)->time;
    return (first > second) - (first < second);
}

static void apply_until(struct process_source *source, uint64_t limit)
{
    g_array_sort(source->exits, compare_times);
    guint count = 0;
    for (; count < source->exits->len; count++) {
        const struct usage_record *record = &g_array_index(source->exits, struct usage_record, count);
        if (record->header.time > limit)
            break;
        apply_polls_before(source, record->header.time);
        process_totals_note_exit(source->totals, record);
        source->is_flushed = false;
    }
    if (count)
        g_array_remove_range(source->exits, 0, count);
    apply_polls_before(source, limit);
}

static void tidy(void *state, uint64_t now, struct journal_stream *session)
{
    struct process_source *source = state;
    source->limit = now;
    g_mutex_lock(&source->lock);
    /* A poll that is still being read may hold threads whose exits have come, so those wait for it. */
    apply_until(source, source->polling_since ? MIN(now, source->polling_since) : now);
    g_mutex_unlock(&source->lock);
    if (!session)
        return;
    source->notices_written = series_log_write_notices(source->log, source->notices_written, session);
    if (!source->is_flushed && now >= source->flushed_at + FLUSH_INTERVAL) {
        series_log_flush(source->log);
        source->flushed_at = now;
        source->is_flushed = true;
    }
}

/* It takes the place of all polls that began before it. */
static void poll_now(struct process_source *source, uint64_t born_by)
{
    struct poll *poll = take_poll(source);
    g_mutex_lock(&source->lock);
    apply_until(source, source->limit);
    if (poll)
        apply_poll(source, poll, born_by, true);
    g_mutex_unlock(&source->lock);
}

static void set_journal(void *state, struct journal *journal)
{
    struct process_source *source = state;
    if (!journal && source->thread)
        poll_now(source, source->limit);
    series_log_set_journal(source->log, journal);
    source->notices_written = 0;
    if (journal && !source->thread) {
        poll_now(source, UINT64_MAX);
        source->thread = g_thread_new("processes", run, source);
    }
}

const struct source process_totals_source = {
    .ring = RING_PROCESSES,
    .stream = STREAM_PROCESSES,
    .overflow = GAP_PROCESS_RING,
    .traits = SOURCE_ONLY_POLLS,
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .consume = consume,
    .task_changed = task_changed,
    .set_journal = set_journal,
    .tidy = tidy,
};
