/* The CPUs' idle states and frequencies. */
#include <bpf/bpf.h>
#include <sched.h>

#include "base/clock.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "base/units.h"
#include "features/cpu_activity/config.h"
#include "features/cpu_activity/frequencies.h"
#include "features/cpu_activity/record_irq.h"
#include "format/cpu_activity.h"
#include "record/loop/pace.h"
#include "record/skeleton.h"

#define STATE_FOLDER "/sys/devices/system/cpu/cpu%u/cpuidle/state%u"
#define POLL_INTERVAL (100 * NS_PER_MS)

struct idle {
    const struct tracer_bpf *bpf;
    unsigned cpu_count;
    struct frequencies *frequencies;
    struct journal_stream *stream; /* for what the loader reads itself */
    uint64_t next_poll;
};

static bool is_wanted(const struct record_config *config)
{
    return cpu_activity_config(config)->idle;
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    struct tracer_bpf *bpf = setup->bpf;
    bool quiet = pace_of(setup->config) == PACE_ASLEEP;
    if (!quiet)
        message_notice("sampling and the other sources wake idle CPUs, which shortens their idle periods.\n"
                       "--idle leaves them asleep alone, and with --irq or --block-io.");
    bpf->rodata->records_idle = true;
    bpf->rodata->home_cpu = pace_home_cpu();
    bpf_map__set_max_entries(bpf->maps.cpu_sleeps, setup->cpu_count);
    bpf_program__set_autoload(bpf->progs.idle_changed, true);
    bpf_program__set_autoload(bpf->progs.frequency_set, true);
    bpf_program__set_autoload(bpf->progs.timer_expired, quiet);
    if (!cpu_activity_config(setup->config)->interrupts)
        irq_choose_programs(bpf, false);
    return g_memdup2(&(struct idle){bpf, setup->cpu_count, frequencies_new(setup->cpu_count), NULL, 0},
                     sizeof(struct idle));
}

static void destroy(void *state)
{
    struct idle *idle = state;
    frequencies_free(idle->frequencies);
    g_free(idle);
}

static uint64_t state_number(unsigned cpu, unsigned index, const char *file)
{
    g_autofree char *text = kernel_file_read(STATE_FOLDER "/%s", cpu, index, file);
    return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

static void append_state(struct journal_stream *session, unsigned cpu, unsigned index, const char *name)
{
    journal_append(
        session, &(struct journal_entry){
                     .kind = ENTRY_IDLE_STATE,
                     ENTRY_FIELDS([IDLE_STATE_CPU] = cpu, [IDLE_STATE_NUMBER] = index + 1,
                                  [IDLE_STATE_RESIDENCY] = state_number(cpu, index, "residency") * NS_PER_US,
                                  [IDLE_STATE_DISABLED] = state_number(cpu, index, "disable")),
                     .texts = {name},
                 });
}

static void describe_cpu(struct journal_stream *session, unsigned cpu)
{
    unsigned index = 0;
    for (char *name; (name = kernel_file_read(STATE_FOLDER "/name", cpu, index)); g_free(name))
        append_state(session, cpu, index++, name);
    /* Without a driver, the kernel reports its own way to halt as state 1, and idle=poll as state 0. */
    if (index == 0) {
        append_state(session, cpu, 0, "POLL");
        append_state(session, cpu, 1, "halt");
    }
}

static void describe(void *state, struct journal_stream *session)
{
    const struct idle *idle = state;
    irq_append_names(session);
    for (unsigned cpu = 0; cpu < idle->cpu_count; cpu++)
        describe_cpu(session, cpu);
}

static void append_found(const struct idle *idle, uint64_t time, uint32_t cpu, uint32_t state)
{
    journal_append(idle->stream,
                   &(struct journal_entry){.kind = ENTRY_IDLE,
                                           .time = time,
                                           ENTRY_FIELDS([IDLE_TO] = state, [IDLE_FOUND_CPU] = cpu + 1)});
}

static void task_changed(void *state, const struct task_record *record)
{
    const struct idle *idle = state;
    /* Just after the CPU's last switch, which the same record stands for. */
    if (record->header.kind == RECORD_CPU_OFFLINE && idle->stream)
        append_found(idle, record->header.time + 1, record->cpu, CPU_OFFLINE);
}

/* A CPU may sleep from the journal's start to its end. */
static void append_sleepers(const struct idle *idle)
{
    for (uint32_t cpu = 0; cpu < idle->cpu_count; cpu++) {
        struct cpu_sleep sleep = {0};
        bpf_map_lookup_elem(bpf_map__fd(idle->bpf->maps.cpu_sleeps), &cpu, &sleep);
        g_autofree char *online = kernel_file_read("/sys/devices/system/cpu/cpu%u/online", cpu);
        append_found(idle, 0, cpu, g_strcmp0(online, "0") == 0 ? CPU_OFFLINE : sleep.state);
    }
}

static void set_journal(void *state, struct journal *journal)
{
    struct idle *idle = state;
    g_clear_pointer(&idle->stream, journal_stream_free);
    if (!journal)
        return;
    idle->stream = journal_stream_new(journal, STREAM_IDLE, idle->cpu_count);
    append_sleepers(idle);
    frequencies_append_first(idle->frequencies, idle->stream);
    journal_flush(idle->stream);
}

static void tidy(void *state, uint64_t now, G_GNUC_UNUSED struct journal_stream *session)
{
    struct idle *idle = state;
    if (!idle->stream || now < idle->next_poll)
        return;
    idle->next_poll = now + POLL_INTERVAL;
    frequencies_poll(idle->frequencies, idle->stream, clock_now());
    journal_flush(idle->stream);
}

static void consume(void *state, const struct record_header *header, const struct delivery *delivery)
{
    const struct idle *idle = state;
    if (header->kind == IDLE_RECORD_STATE) {
        const struct idle_record *record = (const void *)header;
        journal_append(
            delivery->stream,
            &(struct journal_entry){.kind = ENTRY_IDLE,
                                    .time = header->time,
                                    ENTRY_FIELDS([IDLE_FROM] = record->from, [IDLE_TO] = record->to)});
    } else if (header->kind == IDLE_RECORD_FREQUENCY) {
        const struct frequency_record *record = (const void *)header;
        frequencies_announce(idle->frequencies, delivery->stream, header->time, record->cpu,
                             record->kilohertz);
    } else if (header->kind == IRQ_ENDED_IDLE) {
        irq_append(delivery->stream, header);
    }
}

const struct source idle_source = {
    .traits = SOURCE_CAN_WAIT,
    .ring = RING_IDLE,
    .stream = STREAM_IDLE,
    .overflow = GAP_IDLE_RING,
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .set_journal = set_journal,
    .task_changed = task_changed,
    .tidy = tidy,
    .consume = consume,
};
