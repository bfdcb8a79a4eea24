/* The feed of a recording without BPF: samples and switches from perf's own rings. */
#include "base/clock.h"
#include "base/message.h"
#include "base/units.h"
#include "base/waiting.h"
#include "record/cpus.h"
#include "record/perf_feed/backlog.h"
#include "record/perf_feed/limits.h"
#include "record/perf_feed/lives.h"
#include "record/perf_feed/stacks.h"

struct switch_record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t tid;
    uint64_t time;
};

struct throttle_record {
    struct perf_event_header header;
    uint64_t time;
};

/* What reads one ring of samples or switches. */
struct ring_reader {
    struct perf_feed_ring *ring;
    unsigned cpu;
    enum stream_class stream_class;
    struct backlog backlog;
    struct journal_stream *stream;
    struct loss_meter losses;
    uint64_t reported_losses;
    bool may_have_lost;
    uint32_t last_tid;
    bool last_left;
    struct sample sample; /* the last one that was not left out */
    bool is_waiting;      /* that one needs unwind rules, and is still the first record */
};

struct perf_feed_state {
    struct feed_setup setup;
    struct perf_feed_rings *rings;
    struct lives *lives;
    struct samples *samples;
    struct ring_reader *ring_readers;
    size_t ring_reader_count;
    struct feed_counts counts;
    char *limits;
    struct locator *locator;
    uint64_t waited_at; /* for unwind rules */
    struct stack stack;
    uint64_t fields[ENTRY_FIELDS_MAX];
    uint64_t whole_record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

static size_t most_backlog_bytes(const struct perf_feed_state *feed)
{
    return BACKLOGS_BYTES / feed->rings->cpu_count;
}

static void make_room(void *state)
{
    struct perf_feed_state *feed = state;
    for (struct ring_reader *ring_reader = feed->ring_readers;
         ring_reader < feed->ring_readers + feed->ring_reader_count; ring_reader++) {
        struct side_band *band = &ring_reader->ring->band;
        ring_reader->may_have_lost |= side_band_head(band) - band->page->data_tail > band->bytes / 2;
        backlog_take(&ring_reader->backlog, band, most_backlog_bytes(feed));
    }
}

static void close_feed(void *state)
{
    struct perf_feed_state *feed = state;
    waiting_set_chore(NULL, NULL);
    for (size_t i = 0; i < feed->ring_reader_count; i++)
        backlog_clear(&feed->ring_readers[i].backlog);
    g_clear_pointer(&feed->lives, lives_free);
    g_clear_pointer(&feed->rings, perf_feed_rings_free);
    g_free(feed->ring_readers);
    locator_free(feed->locator);
    g_free(feed->limits);
    g_free(feed);
}

static void add_ring_reader(struct perf_feed_state *feed, struct perf_feed_cpu *cpu,
                            enum perf_feed_class kind, const struct source *source)
{
    struct ring_reader ring_reader = {&cpu->rings[kind], cpu->number, source->stream,
                                      .losses.cause = source->overflow};
    if (ring_reader.ring->band.event >= 0)
        feed->ring_readers[feed->ring_reader_count++] = ring_reader;
}

static void *open_feed(const struct feed_setup *setup, GError **error)
{
    struct perf_feed_state *feed = g_new0(struct perf_feed_state, 1);
    feed->setup = *setup;
    feed->locator = locator_new(setup->binaries);
    feed->samples = tracer_state_of(setup->tracer, &samples_source);
    feed->limits = perf_feed_describe_limits(setup->config);
    if (!(feed->rings = perf_feed_rings_new(setup->config, setup->poller, error)) ||
        !(feed->lives = lives_new(setup, feed->rings, error))) {
        close_feed(feed);
        return NULL;
    }
    feed->ring_readers = g_new(struct ring_reader, feed->rings->cpu_count * PERF_RING_CLASSES);
    for (size_t i = 0; i < feed->rings->cpu_count; i++) {
        add_ring_reader(feed, &feed->rings->cpus[i], PERF_RING_SAMPLES, &samples_source);
        add_ring_reader(feed, &feed->rings->cpus[i], PERF_RING_SWITCHES, &sched_source);
    }
    waiting_set_chore(make_room, feed);
    return feed;
}

static void set_recording(void *state, bool recording)
{
    struct perf_feed_state *feed = state;
    for (struct ring_reader *ring_reader = feed->ring_readers;
         ring_reader < feed->ring_readers + feed->ring_reader_count; ring_reader++)
        ring_reader->losses.last_time = recording ? clock_now() : ring_reader->losses.last_time;
    if (recording)
        message_notice("%s", feed->limits);
    perf_feed_rings_set_enabled(feed->rings, recording);
}

static void read_tasks(void *state, uint64_t limit)
{
    lives_read(((struct perf_feed_state *)state)->lives, limit);
}

static bool accept_sample(struct perf_feed_state *feed, struct ring_reader *ring_reader,
                          const struct perf_sample *record)
{
    ring_reader->sample = perf_feed_sample_of(record, &ring_reader->ring->attr);
    return lives_want_sample(feed->lives, record->tid, ring_reader->cpu, record->event, record->time) &&
           !samples_leave_out(feed->samples, ring_reader->cpu, &ring_reader->sample);
}

static void take_sample(struct perf_feed_state *feed, struct ring_reader *ring_reader,
                        const struct perf_sample *record)
{
    if (!ring_reader->is_waiting && !accept_sample(feed, ring_reader, record))
        return;
    const struct delivery delivery = {ring_reader->cpu, ring_reader->stream, feed->locator, &feed->stack,
                                      feed->fields};
    locator_select(feed->locator, processes_find(feed->setup.processes, record->pid), record->time);
    bool was_in_ring = ring_reader->backlog.bytes == 0;
    enum stack_outcome outcome = perf_feed_stack_read(record, &ring_reader->ring->attr, &delivery);
    /* The unwinder waited for a sandbox, and the record left the ring meanwhile. */
    if (was_in_ring && ring_reader->backlog.bytes)
        outcome = perf_feed_stack_read(
            (const void *)backlog_peek(&ring_reader->backlog, &ring_reader->ring->band, NULL),
            &ring_reader->ring->attr, &delivery);
    if ((ring_reader->is_waiting = locator_must_wait(feed->locator)))
        return;
    samples_add(feed->samples, &ring_reader->sample, outcome, &delivery);
    feed->counts.samples++;
}

static void append_sched(const struct ring_reader *ring_reader, enum entry_kind kind, uint64_t time,
                         uint32_t from, uint32_t to, unsigned state)
{
    journal_append(ring_reader->stream,
                   &(struct journal_entry){
                       .kind = kind,
                       .time = time,
                       ENTRY_FIELDS([SCHED_FROM] = from, [SCHED_TO] = to, [SCHED_STATE] = state),
                   });
}

static void take_switch(struct ring_reader *ring_reader, const struct switch_record *record)
{
    bool leaves = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT;
    /* From a thread with two events. */
    if (record->tid == ring_reader->last_tid && leaves == ring_reader->last_left)
        return;
    ring_reader->last_tid = record->tid;
    ring_reader->last_left = leaves;
    if (leaves) {
        bool preempted = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        append_sched(ring_reader, ENTRY_SWITCH, record->time, record->tid, TID_OTHER,
                     preempted ? STATE_RUNNABLE : STATE_SLEEPING);
        return;
    }
    /* It was woken by now. Without that, its sleep would be taken for one that never began. */
    append_sched(ring_reader, ENTRY_WAKE, record->time, TID_OTHER, record->tid, WAKER_THREAD);
    append_sched(ring_reader, ENTRY_SWITCH, record->time, TID_OTHER, record->tid, STATE_RUNNABLE);
}

static void take_report(const struct perf_feed_state *feed, struct ring_reader *ring_reader,
                        const struct perf_event_header *header)
{
    if (header->type == PERF_RECORD_LOST) {
        ring_reader->reported_losses += ((const struct lost_record *)(const void *)header)->count;
        ring_reader->last_tid = 0;
    } else if (header->type == PERF_RECORD_THROTTLE || header->type == PERF_RECORD_UNTHROTTLE) {
        side_band_throttle(&ring_reader->ring->band, header->type == PERF_RECORD_THROTTLE,
                           ((const struct throttle_record *)(const void *)header)->time, feed->setup.gaps);
    }
}

/* False for one that is past the limit, or has to wait. */
static bool take_record(struct perf_feed_state *feed, struct ring_reader *ring_reader,
                        const struct perf_event_header *header, uint64_t limit)
{
    const struct perf_sample *sample = (const void *)header;
    const struct switch_record *change = (const void *)header;
    if (header->type != PERF_RECORD_SAMPLE && header->type != PERF_RECORD_SWITCH) {
        take_report(feed, ring_reader, header);
        return true;
    }
    uint64_t time = header->type == PERF_RECORD_SAMPLE ? sample->time : change->time;
    if (time > limit)
        return false;
    loss_meter_observe(&ring_reader->losses, (uint32_t)ring_reader->reported_losses, time);
    if (header->type == PERF_RECORD_SAMPLE)
        take_sample(feed, ring_reader, sample);
    else
        take_switch(ring_reader, change);
    feed->counts.records += !ring_reader->is_waiting;
    return !ring_reader->is_waiting;
}

static void drain_ring_reader(struct perf_feed_state *feed, struct ring_reader *ring_reader, uint64_t limit)
{
    struct side_band *band = &ring_reader->ring->band;
    const uint64_t first = band->page->data_tail;
    const struct perf_event_header *header;
    while ((header = backlog_peek(&ring_reader->backlog, band, feed->whole_record))) {
        size_t size = header->size;
        if (!take_record(feed, ring_reader, header, limit))
            break;
        backlog_advance(&ring_reader->backlog, band, size);
        if (ring_reader->backlog.bytes && feed->counts.records % BACKLOG_REFILL_RECORDS == 0 &&
            clock_now() < feed->waited_at + BACKLOG_REFILL_TIME)
            make_room(feed);
    }
    ring_reader->may_have_lost |= side_band_head(band) - first > band->bytes / 2;
    /* The kernel reports a loss only with the next record, which may never come. */
    if (!header) {
        uint64_t lost = ring_reader->may_have_lost ? perf_feed_ring_read_losses(ring_reader->ring)
                                                   : ring_reader->reported_losses;
        loss_meter_observe(&ring_reader->losses, (uint32_t)lost,
                           ring_reader->may_have_lost ? clock_now() : limit);
        ring_reader->may_have_lost = false;
    }
    gap_log_take(feed->setup.gaps, &ring_reader->losses);
}

static bool drain(void *state, uint64_t limit, bool may_wait)
{
    struct perf_feed_state *feed = state;
    bool is_done = true;
    for (struct ring_reader *ring_reader = feed->ring_readers;
         ring_reader < feed->ring_readers + feed->ring_reader_count; ring_reader++) {
        /* A stack that lacks its callers is better than a lost record. */
        locator_begin_ring(feed->locator, may_wait && ring_reader->backlog.bytes < most_backlog_bytes(feed));
        if (ring_reader->stream)
            drain_ring_reader(feed, ring_reader, limit);
        is_done &= !ring_reader->is_waiting;
    }
    if (is_done) {
        lives_forget_ended(feed->lives);
    } else {
        feed->waited_at = clock_now();
        make_room(feed);
    }
    return is_done;
}

static void set_journal(void *state, struct journal *journal)
{
    struct perf_feed_state *feed = state;
    for (struct ring_reader *ring_reader = feed->ring_readers;
         ring_reader < feed->ring_readers + feed->ring_reader_count; ring_reader++) {
        g_clear_pointer(&ring_reader->stream, journal_stream_free);
        if (journal)
            ring_reader->stream = journal_stream_new(journal, ring_reader->stream_class, ring_reader->cpu);
    }
}

static void describe(void *state, struct journal_stream *session)
{
    const struct perf_feed_state *feed = state;
    g_autoptr(GArray) present = cpu_list_present();
    for (guint i = 0; i < present->len; i++)
        cpu_describe(g_array_index(present, unsigned, i), session);
    journal_append(session, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {feed->limits}});
}

static bool report_states(void *state, G_GNUC_UNUSED GError **error)
{
    lives_report_states(((struct perf_feed_state *)state)->lives);
    return true;
}

static void flush(void *state)
{
    struct perf_feed_state *feed = state;
    for (struct ring_reader *ring_reader = feed->ring_readers;
         ring_reader < feed->ring_readers + feed->ring_reader_count; ring_reader++)
        journal_flush(ring_reader->stream);
}

static struct feed_counts count(const void *state)
{
    return ((const struct perf_feed_state *)state)->counts;
}

const struct feed perf_feed = {
    .open = open_feed,
    .close = close_feed,
    .set_recording = set_recording,
    .read_tasks = read_tasks,
    .drain = drain,
    .set_journal = set_journal,
    .describe = describe,
    .report_states = report_states,
    .flush = flush,
    .count = count,
};
