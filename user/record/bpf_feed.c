/* The feed of a recording with BPF. */
#include "record/consumers.h"
#include "record/cpus.h"
#include "record/feed.h"

struct bpf_rings {
    struct feed_setup setup;
    struct consumers *consumers;
    struct cpus *cpus;
};

static void close_feed(void *state)
{
    struct bpf_rings *rings = state;
    g_clear_pointer(&rings->cpus, cpus_free);
    g_clear_pointer(&rings->consumers, consumers_free);
    g_free(rings);
}

/* The second visit finds children born during the first, to parents that it had not yet reached. */
static bool select_tasks(struct tracer *tracer, GError **error)
{
    for (int visit = 0; visit < 2; visit++)
        if (!tracer_visit_tasks(tracer, VISIT_SELECT, error))
            return false;
    return true;
}

static void *open_feed(const struct feed_setup *setup, GError **error)
{
    g_autoptr(GArray) present = cpu_list_present();
    struct bpf_rings *rings = g_new0(struct bpf_rings, 1);
    rings->setup = *setup;
    if ((rings->consumers = consumers_new(setup->tracer, setup->binaries, present, setup->poller, error)) &&
        (rings->cpus = cpus_new(setup->tracer, setup->config, present, setup->poller, error)) &&
        select_tasks(setup->tracer, error))
        return rings;
    close_feed(rings);
    return NULL;
}

static void describe(void *state, struct journal_stream *session)
{
    cpus_describe(((struct bpf_rings *)state)->cpus, session);
}

static void read_tasks(void *state, G_GNUC_UNUSED uint64_t limit)
{
    struct bpf_rings *rings = state;
    if (cpus_read(rings->cpus, tasks_listener(rings->setup.tasks)) && rings->setup.gaps->stream)
        describe(rings, rings->setup.gaps->stream);
}

static bool drain(void *state, uint64_t limit, bool may_wait)
{
    struct bpf_rings *rings = state;
    return consumers_drain(rings->consumers, limit, may_wait, rings->setup.gaps);
}

static void set_journal(void *state, struct journal *journal)
{
    consumers_set_journal(((struct bpf_rings *)state)->consumers, journal);
}

static bool report_states(void *state, GError **error)
{
    return tracer_visit_tasks(((struct bpf_rings *)state)->setup.tracer, VISIT_STATES, error);
}

/* Without the kernel's counts, the time between switches stands for them. */
static void report_cpu_times(void *state)
{
    tracer_visit_tasks(((struct bpf_rings *)state)->setup.tracer, VISIT_CPU_TIMES, NULL);
}

static void flush(void *state)
{
    consumers_flush(((struct bpf_rings *)state)->consumers);
}

static struct feed_counts count(const void *state)
{
    const struct consumers *consumers = ((const struct bpf_rings *)state)->consumers;
    struct feed_counts counts = {.samples = consumers_record_count(consumers, RING_SAMPLES)};
    for (int ring = 0; ring < RING_CLASSES; ring++)
        counts.records += consumers_record_count(consumers, ring);
    return counts;
}

const struct feed bpf_feed = {
    .open = open_feed,
    .close = close_feed,
    .read_tasks = read_tasks,
    .drain = drain,
    .set_journal = set_journal,
    .describe = describe,
    .report_states = report_states,
    .report_cpu_times = report_cpu_times,
    .flush = flush,
    .count = count,
};
