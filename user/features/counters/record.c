/* The counters that belong to threads: one event on each CPU, read by BPF. */
#include "record/skeleton.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/io.h"
#include "base/message.h"
#include "features/counters/config.h"
#include "features/counters/counter_set.h"
#include "format/counters.h"
#include "perf/flop_events.h"
#include "record/bpf_features.h"
#include "record/sample_events.h"
#include "record/source.h"

enum {
    DEFAULT_READINGS_HZ = 10
};

struct counter_source {
    const GPtrArray *set;
    struct tracer_bpf *bpf;
    struct sample_events *pacers; /* NULL when samples come often enough */
    unsigned cpu_count;
    bool attached[];
};

static bool is_wanted(const struct record_config *config)
{
    return counter_config(config)->of_threads;
}

static enum counter_kind kind_of(const struct counter *counter)
{
    const struct perf_event_attr *attr = &counter_part_at(counter, 0)->attr;
    if (event_counts_time(&(struct event){.attr = *attr}))
        return COUNTER_CLOCK;
    if (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES &&
        !attr->exclude_kernel)
        return COUNTER_SWITCHES;
    return attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT ? COUNTER_SOFTWARE
                                                                                  : COUNTER_HARDWARE;
}

/* Some kernels withhold that helper. libbpf 1.1's own probe does not know their words for it. */
static bool kernel_reads_times(void)
{
    const struct bpf_insn call[] = {{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_perf_event_read_value},
                                    {.code = BPF_JMP | BPF_EXIT}};
    char log[4096] = "";
    LIBBPF_OPTS(bpf_prog_load_opts, options, .log_buf = log, .log_size = sizeof log, .log_level = 1);
    /* It never loads: where the helper exists, its arguments are wrong. */
    bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", call, G_N_ELEMENTS(call), &options);
    return !strstr(log, "cannot use helper") && !strstr(log, "unknown func");
}

/* False when none is needed. */
static bool choose_pace(const struct record_config *config, struct sampling_config *pace)
{
    const struct counter_config *counters = counter_config(config);
    if (counters->leader.name) {
        *pace = (struct sampling_config){.event = counters->leader, .period = counters->leader_count};
        return true;
    }
    *pace = (struct sampling_config){
        .event = {"cpu-clock", {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK}},
        .frequency = counters->frequency ? counters->frequency : DEFAULT_READINGS_HZ,
    };
    const struct sampling_config *sampling = &config->sampling;
    return counters->frequency || !sampling->enabled || !event_counts_time(&sampling->event) ||
           sampling->frequency < DEFAULT_READINGS_HZ;
}

static void *create(const struct source_setup *setup, GError **error)
{
    const struct record_config *config = setup->config;
    const GPtrArray *set = counter_config(config)->of_threads;
    for (guint i = 0; i < set->len; i++)
        if (!counter_check(set->pdata[i], setup->cpu_count, error))
            return NULL;
    struct sampling_config pace;
    bool paced = choose_pace(config, &pace);
    if (paced && !sample_events_check(&pace, error)) {
        g_prefix_error(error, "--metric-%s: ", pace.period ? "leader" : "frequency");
        return NULL;
    }

    struct tracer_bpf *bpf = setup->bpf;
    bpf->rodata->counter_count = set->len;
    bpf->rodata->counters_cover_idle =
        config_scope(config) == SCOPE_SYSTEM && config_has_cpu_timelines(config);
    bool timed = kernel_reads_times();
    for (guint i = 0; i < set->len; i++) {
        enum counter_kind kind = kind_of(set->pdata[i]);
        bpf->rodata->counter_kinds[i] = kind == COUNTER_HARDWARE && !timed ? COUNTER_UNTIMED : kind;
    }
    bpf_map__set_max_entries(bpf->maps.counter_events, setup->cpu_count * set->len);
    bpf_program__set_autoload(bpf->progs.counters_asked, true);
    bpf_program__set_autoload(bpf->progs.counters_due, paced);
    bpf_program__set_autoload(bpf->progs.counters_launched, config->command != NULL);
    bool reports_resuming = false;
    bpf_find_tracepoints((const char *[]){"sched_exit_tp"}, 1, &reports_resuming);
    bpf_program__set_autoload(bpf->progs.counters_resumed, reports_resuming);

    struct counter_source *counters = g_malloc0(sizeof *counters + setup->cpu_count * sizeof(bool));
    *counters = (struct counter_source){.set = set, .bpf = bpf, .cpu_count = setup->cpu_count};
    if (paced)
        counters->pacers = sample_events_new(&pace, bpf->progs.counters_due, setup->cpu_count,
                                             bpf->rodata->counters_cover_idle);
    return counters;
}

static void destroy(void *state)
{
    struct counter_source *counters = state;
    g_clear_pointer(&counters->pacers, sample_events_free);
    g_free(counters);
}

/* The map keeps the event, so it costs no descriptor. */
static bool open_counter(const struct counter_source *counters, guint number, unsigned cpu, GError **error)
{
    const struct counter *counter = counters->set->pdata[number];
    if (kind_of(counter) == COUNTER_CLOCK || kind_of(counter) == COUNTER_SWITCHES)
        return true;
    for (guint i = 0; i < counter->parts->len; i++) {
        const struct counter_part *part = counter_part_at(counter, i);
        if (!counter_part_covers(part, cpu))
            continue;
        AUTO_CLOSE int event = event_open(&part->attr, -1, (int)cpu);
        if (event < 0 && errno == ENOENT)
            continue;
        uint32_t slot = cpu * counters->set->len + number;
        return (event >= 0 && bpf_map_update_elem(bpf_map__fd(counters->bpf->maps.counter_events), &slot,
                                                  &event, 0) == 0) ||
               event_explain_count_failure(counter->name, &part->attr, errno, error);
    }
    /* An event that names one kind of core is meant for those alone. */
    if (!counter_part_at(counter, 0)->cpus)
        message_warning("CPU %u has no event '%s', so what runs there adds nothing to it.", cpu,
                        counter->name);
    return true;
}

static bool attach_cpu(void *state, unsigned cpu, int side_band, GError **error)
{
    struct counter_source *counters = state;
    counters->attached[cpu] = true;
    uint32_t *generation = &counters->bpf->bss->counters_generation;
    bool opened = true;
    __atomic_add_fetch(generation, 1, __ATOMIC_SEQ_CST);
    for (guint i = 0; opened && i < counters->set->len; i++)
        opened = open_counter(counters, i, cpu, error);
    __atomic_add_fetch(generation, 1, __ATOMIC_SEQ_CST);
    return opened && (!counters->pacers || sample_events_open(counters->pacers, cpu, side_band, error));
}

/* Its events stay in the map until new ones replace them. */
static void detach_cpu(void *state, unsigned cpu)
{
    struct counter_source *counters = state;
    if (counters->pacers)
        sample_events_close(counters->pacers, cpu);
    counters->attached[cpu] = false;
}

/* A thread may keep its CPU from before the start until after the end. */
static void set_enabled(void *state, bool enabled)
{
    struct counter_source *counters = state;
    uint32_t *counting = &counters->bpf->bss->counters_running;
    if (enabled)
        __atomic_store_n(counting, true, __ATOMIC_SEQ_CST);
    for (unsigned cpu = 0; cpu < counters->cpu_count; cpu++) {
        struct bpf_test_run_opts there = {.sz = sizeof there, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu};
        if (counters->attached[cpu])
            bpf_prog_test_run_opts(bpf_program__fd(counters->bpf->progs.counters_asked), &there);
    }
    __atomic_store_n(counting, enabled, __ATOMIC_SEQ_CST);
    if (counters->pacers)
        sample_events_set_enabled(counters->pacers, enabled);
}

static void describe(void *state, struct journal_stream *session)
{
    const GPtrArray *set = ((struct counter_source *)state)->set;
    bool needs_no_switch =
        bpf_program__autoload(((const struct counter_source *)state)->bpf->progs.counters_resumed);
    for (guint i = 0; i < set->len; i++) {
        const struct counter *counter = set->pdata[i];
        uint64_t scale = 0;
        if (counter->scale != 1)
            memcpy(&scale, &counter->scale, sizeof scale);
        journal_append(
            session,
            &(struct journal_entry){
                .kind = ENTRY_COUNTER,
                ENTRY_FIELDS([COUNTER_NUMBER] = i, [COUNTER_COUNTS_TIME] = kind_of(counter) == COUNTER_CLOCK,
                             [COUNTER_SCALE] = scale, [COUNTER_NEEDS_NO_SWITCH] = needs_no_switch),
                .texts = {counter->name, counter->unit},
            });
    }
    if (flop_model_lacks_avx512(flop_model_of_this_cpu()))
        journal_append(session,
                       &(struct journal_entry){.kind = ENTRY_PROPERTY, .texts = {AVX512_PROPERTY, "false"}});
}

static void consume(G_GNUC_UNUSED void *state, const struct record_header *header,
                    const struct delivery *delivery)
{
    const struct counts_record *record = (const void *)header;
    delivery->fields[COUNTS_TID] = record->tid;
    delivery->fields[COUNTS_ELAPSED] = record->elapsed;
    memcpy(delivery->fields + COUNTS_WORDS, record->words, header->detail * sizeof(uint64_t));
    journal_append(delivery->stream, &(struct journal_entry){.kind = ENTRY_COUNTS,
                                                             .time = header->time,
                                                             .fields = delivery->fields,
                                                             .field_count = COUNTS_WORDS + header->detail});
}

const struct source counters_source = {
    .ring = RING_COUNTERS,
    .stream = STREAM_COUNTERS,
    .overflow = GAP_COUNTER_RING,
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .attach_cpu = attach_cpu,
    .detach_cpu = detach_cpu,
    .set_enabled = set_enabled,
    .describe = describe,
    .consume = consume,
};
