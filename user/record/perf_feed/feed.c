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
struct outlet {
    struct plain_ring *ring;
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

struct plain {
    struct feed_setup setup;
    struct plain_rings *rings;
    struct lives *lives;
    struct samples *samples;
    struct outlet *outlets;
    size_t outlet_count;
    struct feed_counts counts;
    char *limits;
    struct locator *locator;
    uint64_t waited_at; /* for unwind rules */
    struct stack stack;
    uint64_t fields[ENTRY_FIELDS_MAX];
    uint64_t whole_record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

static size_t most_backlog_bytes(const struct plain *plain)
{
    return BACKLOGS_BYTES / plain->rings->cpu_count;
}

static void make_room(void *state)
{
    struct plain *plain = state;
    for (struct outlet *outlet = plain->outlets; outlet < plain->outlets + plain->outlet_count; outlet++) {
        struct side_band *band = &outlet->ring->band;
        outlet->may_have_lost |= side_band_head(band) - band->page->data_tail > band->bytes / 2;
        backlog_take(&outlet->backlog, band, most_backlog_bytes(plain));
    }
}

static void close_feed(void *state)
{
    struct plain *plain = state;
    waiting_set_chore(NULL, NULL);
    for (size_t i = 0; i < plain->outlet_count; i++)
        backlog_clear(&plain->outlets[i].backlog);
    g_clear_pointer(&plain->lives, lives_free);
    g_clear_pointer(&plain->rings, plain_rings_free);
    g_free(plain->outlets);
    locator_free(plain->locator);
    g_free(plain->limits);
    g_free(plain);
}

static void add_outlet(struct plain *plain, struct plain_cpu *cpu, enum plain_class kind,
                       const struct source *source)
{
    struct outlet outlet = {&cpu->rings[kind], cpu->number, source->stream, .losses.cause = source->overflow};
    if (outlet.ring->band.event >= 0)
        plain->outlets[plain->outlet_count++] = outlet;
}

static void *open_feed(const struct feed_setup *setup, GError **error)
{
    struct plain *plain = g_new0(struct plain, 1);
    plain->setup = *setup;
    plain->locator = locator_new(setup->binaries);
    plain->samples = tracer_state_of(setup->tracer, &samples_source);
    plain->limits = plain_describe_limits(setup->config);
    if (!(plain->rings = plain_rings_new(setup->config, setup->poller, error)) ||
        !(plain->lives = lives_new(setup, plain->rings, error))) {
        close_feed(plain);
        return NULL;
    }
    plain->outlets = g_new(struct outlet, plain->rings->cpu_count * PLAIN_CLASSES);
    for (size_t i = 0; i < plain->rings->cpu_count; i++) {
        add_outlet(plain, &plain->rings->cpus[i], PLAIN_SAMPLES, &samples_source);
        add_outlet(plain, &plain->rings->cpus[i], PLAIN_SWITCHES, &sched_source);
    }
    waiting_set_chore(make_room, plain);
    return plain;
}

static void set_recording(void *state, bool recording)
{
    struct plain *plain = state;
    for (struct outlet *outlet = plain->outlets; outlet < plain->outlets + plain->outlet_count; outlet++)
        outlet->losses.last_time = recording ? clock_now() : outlet->losses.last_time;
    if (recording)
        message_notice("%s", plain->limits);
    plain_rings_set_enabled(plain->rings, recording);
}

static void read_tasks(void *state, uint64_t limit)
{
    lives_read(((struct plain *)state)->lives, limit);
}

static bool accept_sample(struct plain *plain, struct outlet *outlet, const struct perf_sample *record)
{
    outlet->sample = plain_sample_of(record, &outlet->ring->attr);
    return lives_want_sample(plain->lives, record->tid, outlet->cpu, record->event, record->time) &&
           !samples_leave_out(plain->samples, outlet->cpu, &outlet->sample);
}

static void take_sample(struct plain *plain, struct outlet *outlet, const struct perf_sample *record)
{
    if (!outlet->is_waiting && !accept_sample(plain, outlet, record))
        return;
    const struct delivery delivery = {outlet->cpu, outlet->stream, plain->locator, &plain->stack,
                                      plain->fields};
    locator_select(plain->locator, processes_find(plain->setup.processes, record->pid), record->time);
    bool was_in_ring = outlet->backlog.bytes == 0;
    enum stack_outcome outcome = plain_stack_read(record, &outlet->ring->attr, &delivery);
    /* The unwinder waited for a sandbox, and the record left the ring meanwhile. */
    if (was_in_ring && outlet->backlog.bytes)
        outcome = plain_stack_read((const void *)backlog_peek(&outlet->backlog, &outlet->ring->band, NULL),
                                   &outlet->ring->attr, &delivery);
    if ((outlet->is_waiting = locator_must_wait(plain->locator)))
        return;
    samples_add(plain->samples, &outlet->sample, outcome, &delivery);
    plain->counts.samples++;
}

static void append_sched(const struct outlet *outlet, enum entry_kind kind, uint64_t time, uint32_t from,
                         uint32_t to, unsigned state)
{
    journal_append(outlet->stream,
                   &(struct journal_entry){
                       .kind = kind,
                       .time = time,
                       ENTRY_FIELDS([SCHED_FROM] = from, [SCHED_TO] = to, [SCHED_STATE] = state),
                   });
}

static void take_switch(struct outlet *outlet, const struct switch_record *record)
{
    bool leaves = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT;
    /* From a thread with two events. */
    if (record->tid == outlet->last_tid && leaves == outlet->last_left)
        return;
    outlet->last_tid = record->tid;
    outlet->last_left = leaves;
    if (leaves) {
        bool preempted = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        append_sched(outlet, ENTRY_SWITCH, record->time, record->tid, TID_OTHER,
                     preempted ? STATE_RUNNABLE : STATE_SLEEPING);
        return;
    }
    /* It was woken by now. Without that, its sleep would be taken for one that never began. */
    append_sched(outlet, ENTRY_WAKE, record->time, TID_OTHER, record->tid, WAKER_THREAD);
    append_sched(outlet, ENTRY_SWITCH, record->time, TID_OTHER, record->tid, STATE_RUNNABLE);
}

static void take_report(const struct plain *plain, struct outlet *outlet,
                        const struct perf_event_header *header)
{
    if (header->type == PERF_RECORD_LOST) {
        outlet->reported_losses += ((const struct lost_record *)(const void *)header)->count;
        outlet->last_tid = 0;
    } else if (header->type == PERF_RECORD_THROTTLE || header->type == PERF_RECORD_UNTHROTTLE) {
        side_band_throttle(&outlet->ring->band, header->type == PERF_RECORD_THROTTLE,
                           ((const struct throttle_record *)(const void *)header)->time, plain->setup.gaps);
    }
}

/* False for one that is past the limit, or has to wait. */
static bool take_record(struct plain *plain, struct outlet *outlet, const struct perf_event_header *header,
                        uint64_t limit)
{
    const struct perf_sample *sample = (const void *)header;
    const struct switch_record *change = (const void *)header;
    if (header->type != PERF_RECORD_SAMPLE && header->type != PERF_RECORD_SWITCH) {
        take_report(plain, outlet, header);
        return true;
    }
    uint64_t time = header->type == PERF_RECORD_SAMPLE ? sample->time : change->time;
    if (time > limit)
        return false;
    loss_meter_observe(&outlet->losses, (uint32_t)outlet->reported_losses, time);
    if (header->type == PERF_RECORD_SAMPLE)
        take_sample(plain, outlet, sample);
    else
        take_switch(outlet, change);
    plain->counts.records += !outlet->is_waiting;
    return !outlet->is_waiting;
}

static void drain_outlet(struct plain *plain, struct outlet *outlet, uint64_t limit)
{
    struct side_band *band = &outlet->ring->band;
    const uint64_t first = band->page->data_tail;
    const struct perf_event_header *header;
    while ((header = backlog_peek(&outlet->backlog, band, plain->whole_record))) {
        size_t size = header->size;
        if (!take_record(plain, outlet, header, limit))
            break;
        backlog_advance(&outlet->backlog, band, size);
        if (outlet->backlog.bytes && plain->counts.records % BACKLOG_REFILL_RECORDS == 0 &&
            clock_now() < plain->waited_at + BACKLOG_REFILL_TIME)
            make_room(plain);
    }
    outlet->may_have_lost |= side_band_head(band) - first > band->bytes / 2;
    /* The kernel reports a loss only with the next record, which may never come. */
    if (!header) {
        uint64_t lost =
            outlet->may_have_lost ? plain_ring_read_losses(outlet->ring) : outlet->reported_losses;
        loss_meter_observe(&outlet->losses, (uint32_t)lost, outlet->may_have_lost ? clock_now() : limit);
        outlet->may_have_lost = false;
    }
    gap_log_take(plain->setup.gaps, &outlet->losses);
}

static bool drain(void *state, uint64_t limit, bool may_wait)
{
    struct plain *plain = state;
    bool is_done = true;
    for (struct outlet *outlet = plain->outlets; outlet < plain->outlets + plain->outlet_count; outlet++) {
        /* A stack that lacks its callers is better than a lost record. */
        locator_begin_ring(plain->locator, may_wait && outlet->backlog.bytes < most_backlog_bytes(plain));
        if (outlet->stream)
            drain_outlet(plain, outlet, limit);
        is_done &= !outlet->is_waiting;
    }
    if (is_done) {
        lives_forget_ended(plain->lives);
    } else {
        plain->waited_at = clock_now();
        make_room(plain);
    }
    return is_done;
}

static void set_journal(void *state, struct journal *journal)
{
    struct plain *plain = state;
    for (struct outlet *outlet = plain->outlets; outlet < plain->outlets + plain->outlet_count; outlet++) {
        g_clear_pointer(&outlet->stream, journal_stream_free);
        if (journal)
            outlet->stream = journal_stream_new(journal, outlet->stream_class, outlet->cpu);
    }
}

static void describe(void *state, struct journal_stream *session)
{
    const struct plain *plain = state;
    g_autoptr(GArray) present = cpu_list_present();
    for (guint i = 0; i < present->len; i++)
        cpu_describe(g_array_index(present, unsigned, i), session);
    journal_append(session, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {plain->limits}});
}

static bool report_states(void *state, G_GNUC_UNUSED GError **error)
{
    lives_report_states(((struct plain *)state)->lives);
    return true;
}

static void flush(void *state)
{
    struct plain *plain = state;
    for (struct outlet *outlet = plain->outlets; outlet < plain->outlets + plain->outlet_count; outlet++)
        journal_flush(outlet->stream);
}

static struct feed_counts count(const void *state)
{
    return ((const struct plain *)state)->counts;
}

const struct feed plain_feed = {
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
