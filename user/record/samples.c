#include "record/samples.h"

#include "base/clock.h"
#include "base/message.h"
#include "journal/stack.h"
#include "record/sample_events.h"
#include "record/skeleton.h"
#include "record/stack_reader.h"

enum {
    HALVINGS_MAX = 20
};

struct halving {
    uint64_t time;
    char *reason;
};

struct cpu_samples {
    struct stack_history history;
    uint64_t samples;
    uint64_t ring_bytes;
    uint64_t user_chains_sent;
    uint64_t offered; /* to samples_leave_out() */
};

struct samples {
    const struct sampling_config *config;
    struct stack_reader *stacks;
    struct sample_events *events;
    struct tracer_bpf *bpf;
    uint64_t first_period; /* 0 when it varies */
    struct halving halvings[HALVINGS_MAX];
    unsigned halving_count;
    unsigned halvings_journalled;
    unsigned cpu_count;
    struct cpu_samples cpus[];
};

static bool is_wanted(const struct record_config *config)
{
    return config->sampling.enabled;
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    const struct sampling_config *config = &setup->config->sampling;
    struct tracer_bpf *bpf = setup->bpf;
    struct bpf_program *program = NULL;
    if (bpf) {
        program = config->event.attr.type == PERF_TYPE_TRACEPOINT ? bpf->progs.sample_tracepoint
                                                                  : bpf->progs.sample_event;
        bpf_program__set_autoload(program, true);
        bpf->rodata->settings.tracepoint_period = config->period;
        bpf->rodata->event_is_precise = config->event.attr.precise_ip;
    }

    struct samples *samples = g_malloc0(sizeof *samples + setup->cpu_count * sizeof(struct cpu_samples));
    samples->config = config;
    samples->stacks = *setup->stacks;
    samples->events =
        sample_events_new(config, program, setup->cpu_count,
                          config_scope(setup->config) == SCOPE_SYSTEM && setup->config->all_cpus);
    samples->bpf = bpf;
    samples->first_period = sample_events_period(config);
    samples->cpu_count = setup->cpu_count;
    return samples;
}

static void destroy(void *state)
{
    struct samples *samples = state;
    struct cpu_samples total = {0};
    for (struct cpu_samples *cpu = samples->cpus; cpu < samples->cpus + samples->cpu_count; cpu++) {
        total.samples += cpu->samples;
        total.ring_bytes += cpu->ring_bytes;
        total.user_chains_sent += cpu->user_chains_sent;
        stack_history_clear(&cpu->history);
    }
    message_detail("%" G_GUINT64_FORMAT " samples crossed the rings in %" G_GUINT64_FORMAT
                   " bytes, with %" G_GUINT64_FORMAT " frame pointer chains",
                   total.samples, total.ring_bytes, total.user_chains_sent);
    for (unsigned i = 0; i < samples->halving_count; i++)
        g_free(samples->halvings[i].reason);
    sample_events_free(samples->events);
    g_free(samples);
}

static bool attach_cpu(void *state, unsigned cpu, int side_band, GError **error)
{
    return sample_events_open(((struct samples *)state)->events, cpu, side_band, error);
}

static void detach_cpu(void *state, unsigned cpu)
{
    sample_events_close(((struct samples *)state)->events, cpu);
}

static void threads_slept(void *state, unsigned cpu, uint64_t sleeps)
{
    sample_events_follow_sleeps(((struct samples *)state)->events, cpu, sleeps);
}

static void set_enabled(void *state, bool enabled)
{
    sample_events_set_enabled(((struct samples *)state)->events, enabled);
}

static unsigned slow_down(void *state, const char *reason)
{
    struct samples *samples = state;
    if (samples->halving_count == HALVINGS_MAX || !sample_events_slow_down(samples->events))
        return 0;
    samples->halvings[samples->halving_count++] = (struct halving){clock_now(), g_strdup(reason)};
    if (samples->bpf)
        samples->bpf->bss->tracepoint_halvings = samples->halving_count;
    return samples->halving_count;
}

static void journal_halving(const struct samples *samples, unsigned number, struct journal_stream *session)
{
    journal_append(session, &(struct journal_entry){.kind = ENTRY_SLOWED,
                                                    .time = samples->halvings[number - 1].time,
                                                    ENTRY_FIELDS([SLOWED_HALVINGS] = number),
                                                    .texts = {samples->halvings[number - 1].reason}});
}

static void tidy(void *state, G_GNUC_UNUSED uint64_t now, struct journal_stream *session)
{
    struct samples *samples = state;
    while (session && samples->halvings_journalled < samples->halving_count)
        journal_halving(samples, ++samples->halvings_journalled, session);
}

static void describe(void *state, struct journal_stream *session)
{
    const struct samples *samples = state;
    const struct event *event = &samples->config->event;
    journal_append(session, &(struct journal_entry){
                                .kind = ENTRY_SAMPLING,
                                ENTRY_FIELDS([SAMPLING_COUNTS_TIME] = event_counts_time(event),
                                             [SAMPLING_PERIOD] = samples->first_period,
                                             [SAMPLING_SEES_ALL] =
                                                 !event->attr.exclude_user && !event->attr.exclude_kernel),
                                .texts = {event->name},
                            });
    if (samples->halving_count)
        journal_halving(samples, samples->halving_count, session);
}

static unsigned halvings_at(const struct samples *samples, uint64_t time)
{
    unsigned halvings = samples->halving_count;
    while (halvings && time < samples->halvings[halvings - 1].time)
        halvings--;
    return halvings;
}

/* A clock goes on reporting the period that it was opened with, so a fixed one is told by the time. */
static uint64_t own_period(const struct samples *samples, const struct sample *sample)
{
    if (!samples->first_period)
        return sample->period;
    unsigned halvings = halvings_at(samples, sample->time);
    return halvings ? samples->first_period << halvings : 0;
}

bool samples_leave_out(struct samples *samples, unsigned cpu, struct sample *sample)
{
    unsigned halvings = halvings_at(samples, sample->time);
    sample->period <<= halvings;
    return samples->cpus[cpu].offered++ % (UINT64_C(1) << halvings) != 0;
}

void samples_add(struct samples *samples, const struct sample *sample, enum stack_outcome outcome,
                 const struct delivery *delivery)
{
    struct cpu_samples *cpu = &samples->cpus[delivery->cpu];
    struct stack *stack = delivery->stack;
    if (stack->depth == 0)
        stack_push(stack, BINARY_ID_UNKNOWN, 0);
    if (samples->config->call_graph == CALL_GRAPH_NONE)
        stack->depth = 1;
    if (stack_is_truncated(outcome))
        stack_push(stack, BINARY_ID_TRUNCATED, 0);
    cpu->samples++;

    uint64_t *fields = delivery->fields;
    fields[SAMPLE_TID] = sample->tid;
    fields[SAMPLE_PERIOD] = own_period(samples, sample);
    fields[SAMPLE_OUTCOME] = outcome;
    uint32_t count =
        SAMPLE_STACK + stack_encode(&cpu->history, delivery->stream, stack, fields + SAMPLE_STACK);
    journal_append(delivery->stream,
                   &(struct journal_entry){
                       .kind = ENTRY_SAMPLE, .time = sample->time, .fields = fields, .field_count = count});
}

static void consume(void *state, const struct record_header *header, const struct delivery *delivery)
{
    struct samples *samples = state;
    struct cpu_samples *cpu = &samples->cpus[delivery->cpu];
    const struct sample_record *record = (const void *)header;
    const uint8_t *at = NULL;
    enum stack_outcome outcome = stack_reader_read(samples->stacks, record, 0, delivery, &at);
    if (locator_must_wait(delivery->locator))
        return;
    cpu->user_chains_sent += (header->detail & SAMPLE_USER_CHAIN) && record->user_chain.sent != CHAIN_KNOWN;
    cpu->ring_bytes += (uint64_t)(at - (const uint8_t *)record);
    samples_add(samples, &(struct sample){header->time, record->period, record->pid, record->tid}, outcome,
                delivery);
}

const struct source samples_source = {
    .traits = SOURCE_WITHOUT_BPF,
    .ring = RING_SAMPLES,
    .stream = STREAM_SAMPLES,
    .overflow = GAP_SAMPLE_RING,
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .attach_cpu = attach_cpu,
    .detach_cpu = detach_cpu,
    .threads_slept = threads_slept,
    .set_enabled = set_enabled,
    .slow_down = slow_down,
    .describe = describe,
    .tidy = tidy,
    .consume = consume,
};
