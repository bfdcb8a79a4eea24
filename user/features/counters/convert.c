/* From the gains of per-CPU counters to values that accumulate for each thread, and for each CPU. */
#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "convert/replayer.h"
#include "convert/timeline_states.h"
#include "format/counters.h"
#include "perf/multiplexing.h"

/* The threads' own values already show each switch. */
#define CPU_VALUES_APART NS_PER_MS

struct counter_tally {
    uint64_t elapsed;
    uint64_t written_at;
    bool missed; /* since it was last written */
    struct scaled_count counts[];
};

struct counter_replay {
    struct timeline *timeline;
    uint32_t count;
    struct metric_member members[COUNTERS_MAX + 1];
    double scales[COUNTERS_MAX];
    uint32_t values_class; /* 0 until the first use */
    uint32_t missed_class;
    bool needs_no_switch;
    struct counter_tally *all_threads;
    GHashTable *tallies; /* by thread or CPU */
};

static struct counter_tally *tally_new(const struct counter_replay *counters)
{
    return g_malloc0(sizeof(struct counter_tally) + counters->count * sizeof(struct scaled_count));
}

static void *create(struct timeline *timeline)
{
    struct counter_replay *counters = g_new0(struct counter_replay, 1);
    counters->timeline = timeline;
    counters->tallies = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return counters;
}

static void destroy(void *state)
{
    struct counter_replay *counters = state;
    g_hash_table_unref(counters->tallies);
    g_free(counters->all_threads);
    g_free(counters);
}

static const char *keep(const struct counter_replay *counters, const char *text, const char *suffix)
{
    struct catalog *catalog = counters->timeline->catalog;
    uint32_t string = catalog_format(catalog, "%s%s", text, suffix);
    return catalog->strings->pdata[string];
}

static struct metric_member time_member(const char *name, const char *description)
{
    return (struct metric_member){name, description, "s", OTF2_METRIC_ACCUMULATED_START, OTF2_TYPE_UINT64,
                                  -9};
}

static void define_counter(struct counter_replay *counters, const struct journal_entry *entry)
{
    if (counters->values_class || counters->count == COUNTERS_MAX ||
        entry_field(entry, COUNTER_NUMBER) != counters->count)
        return;
    double scale = (OTF2_MetricValue){.unsigned_int = entry_field(entry, COUNTER_SCALE)}.floating_point;
    counters->scales[counters->count] = scale;
    counters->needs_no_switch = entry_field(entry, COUNTER_NEEDS_NO_SWITCH);
    counters->members[counters->count++] = (struct metric_member){
        .name = keep(counters, entry->texts[0], ""),
        .description = "perf counter",
        .unit = keep(counters, entry->texts[1], ""),
        .mode = OTF2_METRIC_ACCUMULATED_START,
        .type = isnormal(scale) ? OTF2_TYPE_DOUBLE : OTF2_TYPE_UINT64,
        .exponent = entry_field(entry, COUNTER_COUNTS_TIME) ? -9 : 0,
    };
}

static void close_definitions(struct counter_replay *counters)
{
    if (counters->values_class)
        return;
    counters->members[counters->count] = time_member(COUNTERS_TIME, COUNTERS_TIME_MEANING);
    counters->values_class =
        metrics_add_class(&counters->timeline->metrics, counters->members, counters->count + 1, true);
    counters->all_threads = tally_new(counters);
}

static uint32_t missed_class(struct counter_replay *counters)
{
    if (counters->missed_class)
        return counters->missed_class;
    struct metric_member members[COUNTERS_MAX];
    for (uint32_t i = 0; i < counters->count; i++)
        members[i] =
            time_member(keep(counters, counters->members[i].name, COUNTER_MISSED), COUNTER_MISSED_MEANING);
    counters->missed_class = metrics_add_class(&counters->timeline->metrics, members, counters->count, true);
    return counters->missed_class;
}

/* Exactly one of the two is set. */
struct owner {
    struct timeline_thread *thread;
    struct timeline_cpu *cpu;
};

static void put(struct timeline *timeline, struct owner owner, enum track_event_kind kind, uint32_t subject,
                uint64_t detail)
{
    struct track_event event = {timeline->now, kind, subject, detail};
    if (owner.thread)
        states_add_event(timeline, owner.thread, event);
    else
        cpus_add_event(timeline, owner.cpu, event);
}

static void write_tally(struct counter_replay *counters, struct owner owner, struct counter_tally *tally)
{
    struct timeline *timeline = counters->timeline;
    for (uint32_t i = 0; i < counters->count; i++) {
        uint64_t value = scaled_count_value(&tally->counts[i]);
        if (counters->members[i].type == OTF2_TYPE_DOUBLE)
            value = metric_bits((double)value * counters->scales[i]);
        put(timeline, owner, TRACK_OPERAND, 0, value);
    }
    put(timeline, owner, TRACK_OPERAND, 0, tally->elapsed);
    put(timeline, owner, TRACK_METRIC, counters->values_class, 0);
    tally->written_at = timeline->now;
    if (!tally->missed)
        return;
    for (uint32_t i = 0; i < counters->count; i++)
        put(timeline, owner, TRACK_OPERAND, 0, tally->counts[i].missed_ns);
    put(timeline, owner, TRACK_METRIC, missed_class(counters), 0);
    tally->missed = false;
}

/* Viewers draw the rate between two values, and so need a first one. */
static struct counter_tally *find_tally(struct counter_replay *counters, struct owner owner)
{
    void *key = owner.thread ? (void *)owner.thread : owner.cpu;
    struct counter_tally *tally = g_hash_table_lookup(counters->tallies, key);
    if (tally)
        return tally;
    struct timeline *timeline = counters->timeline;
    for (uint32_t i = 0; i <= counters->count + 1; i++) {
        struct track_event zero = {.kind = i <= counters->count ? TRACK_OPERAND : TRACK_METRIC,
                                   .subject = i <= counters->count ? 0 : counters->values_class};
        if (owner.thread) {
            states_add_past_event(timeline, owner.thread, zero);
        } else {
            zero.time = timeline->session->start;
            cpus_add_event(timeline, owner.cpu, zero);
        }
    }
    tally = tally_new(counters);
    g_hash_table_insert(counters->tallies, key, tally);
    return tally;
}

static void add_gains(const struct counter_replay *counters, struct counter_tally *tally,
                      const struct journal_entry *entry)
{
    uint64_t elapsed = entry_field(entry, COUNTS_ELAPSED);
    tally->elapsed += elapsed;
    for (uint32_t i = 0; i < counters->count; i++) {
        uint64_t missed = entry_field(entry, COUNTS_WORDS + counters->count + i);
        scaled_count_add(&tally->counts[i], entry_field(entry, COUNTS_WORDS + i), elapsed, missed);
        tally->missed |= missed > 0;
    }
}

static void charge_thread(struct counter_replay *counters, struct timeline_thread *thread,
                          const struct journal_entry *entry)
{
    struct owner owner = {.thread = thread};
    struct counter_tally *tally = find_tally(counters, owner);
    states_saw_running(counters->timeline, thread, entry->cpu);
    add_gains(counters, tally, entry);
    add_gains(counters, counters->all_threads, entry);
    write_tally(counters, owner, tally);
}

static void charge_cpu(struct counter_replay *counters, const struct journal_entry *entry)
{
    struct timeline *timeline = counters->timeline;
    struct owner owner = {.cpu = timeline_find_cpu(timeline, entry->cpu)};
    cpus_settle(timeline, owner.cpu, entry_field(entry, COUNTS_TID));
    struct counter_tally *tally = find_tally(counters, owner);
    add_gains(counters, tally, entry);
    if (timeline->now - tally->written_at >= CPU_VALUES_APART)
        write_tally(counters, owner, tally);
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    struct counter_replay *counters = state;
    struct timeline *timeline = counters->timeline;
    if (entry->kind == ENTRY_COUNTER)
        define_counter(counters, entry);
    if (entry->kind == ENTRY_COUNTER || entry->stream == STREAM_SESSION || counters->count == 0)
        return;
    close_definitions(counters);
    if (entry_field(entry, COUNTS_TID) != TID_IDLE) {
        struct timeline_thread *thread = timeline_find_thread(timeline, entry_field(entry, COUNTS_TID));
        if (!thread || !thread->process) {
            session_add_orphan(timeline->session, timeline->now);
            return;
        }
        charge_thread(counters, thread, entry);
    }
    if (timeline->session->cpu_totals)
        charge_cpu(counters, entry);
}

static void end_thread(void *state, struct timeline_thread *thread)
{
    struct counter_replay *counters = state;
    if (!thread->process || counters->count == 0)
        return;
    close_definitions(counters);
    struct owner owner = {.thread = thread};
    struct counter_tally *tally = g_hash_table_lookup(counters->tallies, thread);
    struct counter_tally *never_ran = tally ? NULL : tally_new(counters);
    for (uint32_t i = 0; tally && i < counters->count; i++)
        scaled_count_settle(&tally->counts[i], &counters->all_threads->counts[i]);
    write_tally(counters, owner, tally ? tally : never_ran);
    g_free(never_ran);
    g_hash_table_remove(counters->tallies, thread);
}

static void notice_unseen_starts(struct timeline *timeline)
{
    /* Lost records have a warning of their own. */
    if (!timeline->unseen_starts || session_lost_records(timeline->session))
        return;
    g_autofree char *notice =
        g_strdup_printf("the kernel did not report %" PRIu64
                        " switches to a thread, so counters lack up to one sampling period after each.",
                        timeline->unseen_starts);
    session_add_notice(timeline->session, notice);
}

static void close_cpus(void *state)
{
    struct counter_replay *counters = state;
    if (!counters->needs_no_switch)
        notice_unseen_starts(counters->timeline);
    const GPtrArray *cpus = counters->timeline->cpus;
    for (guint i = 0; i < cpus->len; i++) {
        struct counter_tally *tally = g_hash_table_lookup(counters->tallies, cpus->pdata[i]);
        if (tally)
            write_tally(counters, (struct owner){.cpu = cpus->pdata[i]}, tally);
    }
}

static void summarize(void *state, GString *text)
{
    const struct counter_replay *counters = state;
    const struct counter_tally *all = counters->all_threads;
    if (!all)
        return;
    g_string_append(text, "\ncounters (--view counters):");
    for (uint32_t i = 0; i < counters->count; i++) {
        const struct metric_member *member = &counters->members[i];
        uint64_t value = scaled_count_value(&all->counts[i]);
        if (member->exponent || member->type == OTF2_TYPE_DOUBLE)
            g_string_append_printf(text, "\n  %15.3f  %s (%s)",
                                   (double)value * (member->exponent ? 1e-9 : counters->scales[i]),
                                   member->name, member->unit);
        else
            g_string_append_printf(text, "\n  %15" PRIu64 "  %s", value, member->name);
        if (all->counts[i].missed_ns)
            g_string_append_printf(text, "  multiplexed: scaled from %.1f%% of the time",
                                   100 - 100.0 * (double)all->counts[i].missed_ns / (double)all->elapsed);
    }
}

const struct replayer counters_replayer = {
    .first_kind = ENTRY_COUNTER,
    .last_kind = ENTRY_COUNTS,
    .create = create,
    .destroy = destroy,
    .read = read_entry,
    .end_thread = end_thread,
    .close = close_cpus,
    .summarize = summarize,
};
