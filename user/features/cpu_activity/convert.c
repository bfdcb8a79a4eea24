/* Interrupts, idle states and frequencies, on the CPUs' timelines. */
#include <inttypes.h>

#include "convert/replayer.h"
#include "features/cpu_activity/idle_periods.h"
#include "format/cpu_activity.h"
#include "format/kernel_names.h"

enum {
    NUMBERED_NAMES_MAX = 32,
    KILOHERTZ_EXPONENT = 3,
};

struct activity_replay {
    struct timeline *timeline;
    struct idle_periods *periods;                    /* NULL unless idle states are recorded */
    uint32_t names[IRQ_CLASSES][NUMBERED_NAMES_MAX]; /* strings */
    GHashTable *device_names;                        /* strings, by their texts in the journal */
    struct pair_map sites;                           /* plus one, by name and softness */
    uint64_t counts[IRQ_CLASSES];
    uint32_t irq_attribute;
    uint32_t frequency_metric;
};

static void *create(struct timeline *timeline)
{
    struct activity_replay *replay = g_new0(struct activity_replay, 1);
    replay->timeline = timeline;
    replay->device_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    replay->irq_attribute = catalog_attribute(timeline->catalog, IRQ_ATTRIBUTE,
                                              "its number in /proc/interrupts", OTF2_TYPE_UINT32);
    replay->frequency_metric = NO_REFERENCE;
    timeline->shows_cpus = true;
    return replay;
}

static void destroy(void *state)
{
    struct activity_replay *replay = state;
    g_clear_pointer(&replay->periods, idle_periods_free);
    g_hash_table_unref(replay->device_names);
    pair_map_clear(&replay->sites);
    g_free(replay);
}

static uint32_t name_of(struct activity_replay *replay, enum irq_class class, uint32_t number,
                        const char *text)
{
    struct catalog *catalog = replay->timeline->catalog;
    uint32_t name = number < NUMBERED_NAMES_MAX ? replay->names[class][number] : 0;
    if (!text[0])
        return name ? name : catalog_format(catalog, "%s %u", class == IRQ_SOFT ? "softirq" : "irq", number);
    name = GPOINTER_TO_UINT(g_hash_table_lookup(replay->device_names, text));
    if (!name) {
        name = catalog_string(catalog, text);
        g_hash_table_insert(replay->device_names, g_strdup(text), GUINT_TO_POINTER(name));
    }
    return name;
}

static uint32_t site_of(struct activity_replay *replay, uint32_t name, bool soft)
{
    struct catalog *catalog = replay->timeline->catalog;
    uint32_t *slot = pair_map_claim(&replay->sites, name, soft);
    if (!*slot)
        *slot = 1 + catalog_artificial_site(catalog, catalog->strings->pdata[name],
                                            soft ? SOFT_INTERRUPTS_GROUP : HARD_INTERRUPTS_GROUP);
    return *slot - 1;
}

/* Its level among the CPU's activities; their depth if it is not entered. */
static uint32_t level_of(const struct timeline_cpu *cpu, uint64_t key)
{
    uint32_t level = 0;
    while (level < cpu->depth && cpu->activities[level].key != key)
        level++;
    return level;
}

static void read_interrupt(struct activity_replay *replay, const struct journal_entry *entry)
{
    struct timeline *timeline = replay->timeline;
    struct timeline_cpu *cpu = timeline_find_cpu(timeline, entry->cpu);
    enum irq_class class = MIN(entry_field(entry, IRQ_CLASS), IRQ_SOFT);
    uint32_t number = (uint32_t)entry_field(entry, IRQ_NUMBER);
    uint64_t key = (uint64_t) class << 32 | number;
    if (entry_field(entry, IRQ_STEP) == IRQ_LEFT) {
        /* Once an idle state has ended, all that is inside it ends with it. */
        if (!cpu->before_next)
            cpus_leave(timeline, cpu, timeline->now, level_of(cpu, key));
        return;
    }
    uint32_t name = name_of(replay, class, number, entry->texts[0]);
    if (replay->periods)
        idle_periods_interrupt(replay->periods, entry->cpu, entry_field(entry, IRQ_IDLE_STATE),
                               class == IRQ_SOFT ? 0 : name);
    cpus_settle(timeline, cpu, entry_field(entry, IRQ_TID));
    if (entry_field(entry, IRQ_STEP) != IRQ_ENTERED)
        return;
    /* Neither can happen, unless an exit was lost: a soft interrupt inside another one, or any inside itself.
     */
    uint32_t level =
        class == IRQ_SOFT ? cpu->depth && cpu->activities[0].key == IDLE_KEY : level_of(cpu, key);
    cpus_leave(timeline, cpu, timeline->now, MIN(level, ACTIVITIES_MAX - 1));
    if (class == IRQ_OF_DEVICE)
        cpus_add_attribute(timeline, cpu, timeline->now, replay->irq_attribute, number);
    cpus_enter(timeline, cpu, timeline->now, key, site_of(replay, name, class == IRQ_SOFT));
    replay->counts[class]++;
}

static void read_frequency(struct activity_replay *replay, const struct journal_entry *entry)
{
    static const struct metric_member member = {
        FREQUENCY_METRIC,          "the CPU's clock", "Hz",
        OTF2_METRIC_ABSOLUTE_NEXT, OTF2_TYPE_UINT64,  KILOHERTZ_EXPONENT};
    struct timeline *timeline = replay->timeline;
    if (replay->frequency_metric == NO_REFERENCE)
        replay->frequency_metric = metrics_add_class(&timeline->metrics, &member, 1, true);
    struct timeline_cpu *cpu = timeline_find_cpu(timeline, (uint16_t)entry_field(entry, FREQUENCY_CPU));
    cpus_add_event(
        timeline, cpu,
        (struct track_event){timeline->now, TRACK_OPERAND, 0, entry_field(entry, FREQUENCY_KILOHERTZ)});
    cpus_add_event(timeline, cpu,
                   (struct track_event){timeline->now, TRACK_METRIC, replay->frequency_metric, 0});
}

static void read_name(struct activity_replay *replay, const struct journal_entry *entry)
{
    uint64_t class = entry_field(entry, IRQ_CLASS);
    uint64_t number = entry_field(entry, IRQ_NUMBER);
    if (class < IRQ_CLASSES && number < NUMBERED_NAMES_MAX)
        replay->names[class][number] = catalog_string(replay->timeline->catalog, entry->texts[0]);
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    struct activity_replay *replay = state;
    bool is_definition = entry->kind == ENTRY_IRQ_NAME || entry->kind == ENTRY_IDLE_STATE;
    if (is_definition != (entry->stream == STREAM_SESSION))
        return;
    if (entry->kind == ENTRY_IRQ_NAME) {
        read_name(replay, entry);
    } else if (entry->kind == ENTRY_IRQ) {
        read_interrupt(replay, entry);
    } else if (entry->kind == ENTRY_FREQUENCY) {
        read_frequency(replay, entry);
    } else {
        if (!replay->periods)
            replay->periods = idle_periods_new(replay->timeline);
        idle_periods_read(replay->periods, entry);
    }
}

static void close_periods(void *state)
{
    const struct activity_replay *replay = state;
    if (replay->periods)
        idle_periods_close(replay->periods);
}

static void summarize(void *state, GString *text)
{
    const struct activity_replay *replay = state;
    uint64_t hard = replay->counts[IRQ_OF_DEVICE] + replay->counts[IRQ_VECTOR];
    if (hard || (!replay->periods && replay->names[IRQ_SOFT][0]))
        g_string_append_printf(text, "\ninterrupts: %" PRIu64 " hard, %" PRIu64 " soft (--view irq)", hard,
                               replay->counts[IRQ_SOFT]);
    if (replay->periods)
        idle_periods_summarize(replay->periods, text);
}

const struct replayer cpu_activity_replayer = {
    .first_kind = ENTRY_IRQ_NAME,
    .last_kind = ENTRY_FREQUENCY,
    .create = create,
    .destroy = destroy,
    .read = read_entry,
    .close = close_periods,
    .summarize = summarize,
};
