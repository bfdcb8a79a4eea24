/* What a budget left out: statistics as metrics, and notices that say so. */
#include "base/units.h"
#include "convert/replayer.h"
#include "convert/timeline_states.h"
#include "format/call_names.h"
#include "format/thinned.h"

enum {
    NANO = -9,
    ACTIVITIES_NAMED_MAX = 65536,
};

struct activity_total {
    uint32_t metric;
    uint64_t totals[ACTIVITY_FIELDS];
};

struct thinned {
    struct timeline *timeline;
    uint64_t budget;
    uint64_t window;
    uint64_t levels[DETAILS];
    uint32_t waits_metric; /* this and the classes are 0 until they are needed */
    uint32_t classes[ACTIVITY_KINDS];
    struct timeline_place *place;
    GHashTable *activities; /* by name and kind */
};

static void *create(struct timeline *timeline)
{
    struct thinned *thinned = g_new0(struct thinned, 1);
    thinned->timeline = timeline;
    thinned->activities = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return thinned;
}

static void destroy(void *state)
{
    g_hash_table_unref(((struct thinned *)state)->activities);
    g_free(state);
}

#define WAIT_MEMBER(name, description, unit, exponent)                                  \
    {                                                                                   \
        name, description, unit, OTF2_METRIC_RELATIVE_POINT, OTF2_TYPE_UINT64, exponent \
    }

static void read_waits(struct thinned *thinned, const struct journal_entry *entry)
{
    /* In the order of the entry's fields. */
    static const struct metric_member members[] = {
        WAIT_MEMBER(FILTERED_WAITS, "waits that are not on the timeline", "#", 0),
        WAIT_MEMBER("filtered::threads", "threads that this one stands in for", "#", 0),
        WAIT_MEMBER("filtered::span", "how far back these figures reach", "s", NANO),
        WAIT_MEMBER("filtered::running", "the time that those threads ran", "s", NANO),
        WAIT_MEMBER("filtered::runnable", "the time in those waits for a CPU", "s", NANO),
        WAIT_MEMBER("filtered::sleeping", "the time in those waits asleep", "s", NANO),
        WAIT_MEMBER("filtered::blocked", "the time in those waits that no signal could end", "s", NANO),
    };
    struct timeline *timeline = thinned->timeline;
    struct timeline_thread *thread = timeline_find_thread(timeline, entry_field(entry, WAITS_TID));
    if (!thread || !thread->process) {
        session_add_orphan(timeline->session, timeline->now);
        return;
    }
    if (!thinned->waits_metric)
        thinned->waits_metric = metrics_add_class(&timeline->metrics, members, G_N_ELEMENTS(members), true);
    for (int field = WAITS_COUNT; field < WAITS_FIELDS; field++)
        states_add_event(timeline, thread,
                         (struct track_event){timeline->now, TRACK_OPERAND, 0, entry_field(entry, field)});
    states_add_event(timeline, thread,
                     (struct track_event){timeline->now, TRACK_METRIC, thinned->waits_metric, 0});
}

#define TOTAL_MEMBER(name, description, unit, exponent)                                    \
    {                                                                                      \
        name, description, unit, OTF2_METRIC_ACCUMULATED_START, OTF2_TYPE_UINT64, exponent \
    }

static const struct metric_member activity_members[ACTIVITY_KINDS][ACTIVITY_FIELDS - ACTIVITY_COUNT] = {
    [ACTIVITY_BLOCK] = {TOTAL_MEMBER("block::requests", "completed", "#", 0),
                        TOTAL_MEMBER("block::time", "from issue to completion", "s", NANO),
                        TOTAL_MEMBER("block::bytes", "moved", "B", 0)},
    [ACTIVITY_IRQ] = {TOTAL_MEMBER("irq::count", "on all CPUs", "#", 0),
                      TOTAL_MEMBER("irq::time", "with those that interrupted it", "s", NANO)},
    [ACTIVITY_IDLE] = {TOTAL_MEMBER("idle::periods", "in the state", "#", 0),
                       TOTAL_MEMBER("idle::time", "in the state", "s", NANO)},
};

static size_t member_count(uint64_t kind)
{
    return (kind == ACTIVITY_BLOCK ? ACTIVITY_FIELDS : ACTIVITY_BYTES) - ACTIVITY_COUNT;
}

static struct activity_total *find_activity(struct thinned *thinned, uint64_t kind, const char *text)
{
    struct timeline *timeline = thinned->timeline;
    uint32_t name = catalog_string(timeline->catalog, text);
    void *key = GSIZE_TO_POINTER((uint64_t)name * ACTIVITY_KINDS + kind);
    struct activity_total *activity = g_hash_table_lookup(thinned->activities, key);
    if (activity || g_hash_table_size(thinned->activities) == ACTIVITIES_NAMED_MAX)
        return activity;
    if (!thinned->place)
        thinned->place = timeline_add_place(timeline, "thinned", "[metrics]", OTF2_LOCATION_TYPE_METRIC);
    if (!thinned->classes[kind])
        thinned->classes[kind] =
            metrics_add_class(&timeline->metrics, activity_members[kind], member_count(kind), false);
    activity = g_new0(struct activity_total, 1);
    activity->metric = metrics_add_instance(&timeline->metrics, thinned->classes[kind], thinned->place,
                                            (struct metric_scope){.kind = METRIC_OF_DEVICE, .number = name});
    g_hash_table_insert(thinned->activities, key, activity);
    return activity;
}

static void read_activity(struct thinned *thinned, const struct journal_entry *entry)
{
    struct timeline *timeline = thinned->timeline;
    uint64_t kind = entry_field(entry, ACTIVITY_KIND);
    struct activity_total *activity =
        kind < ACTIVITY_KINDS ? find_activity(thinned, kind, entry->texts[0]) : NULL;
    if (!activity)
        return;
    for (size_t field = ACTIVITY_COUNT; field < ACTIVITY_COUNT + member_count(kind); field++)
        track_add(timeline->store, &thinned->place->track,
                  (struct track_event){timeline->now, TRACK_OPERAND, 0,
                                       activity->totals[field] += entry_field(entry, field)});
    track_add(timeline->store, &thinned->place->track,
              (struct track_event){timeline->now, TRACK_METRIC, activity->metric, 0});
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    struct thinned *thinned = state;
    if (entry->kind == ENTRY_BUDGET) {
        thinned->budget = entry_field(entry, BUDGET_BYTES);
        thinned->window = entry_field(entry, BUDGET_WINDOW);
    } else if (entry->kind == ENTRY_THINNED) {
        for (int detail = 0; detail < DETAILS; detail++)
            thinned->levels[detail] = MIN(entry_field(entry, THINNED_LEVELS + detail), LEVEL_GONE);
    } else if (entry->stream != STREAM_SESSION) {
        (entry->kind == ENTRY_WAIT_TALLY ? read_waits : read_activity)(thinned, entry);
    }
}

static char *amount_of(enum detail detail, uint64_t level)
{
    uint64_t amount = UINT64_C(1) << level;
    if (detail == DETAIL_SAMPLES)
        return g_strdup_printf("%" G_GUINT64_FORMAT, amount);
    if (detail == DETAIL_FILES)
        return g_format_size_full(amount, G_FORMAT_SIZE_IEC_UNITS);
    return amount >= NS_PER_S ? g_strdup_printf("%.1f s", (double)amount / NS_PER_S)
                              : g_strdup_printf("%.3g ms", (double)amount / NS_PER_MS);
}

static void tell(void *state)
{
    const struct thinned *thinned = state;
    struct session *session = thinned->timeline->session;
    if (thinned->budget)
        session_add_property(session, "MAX_SIZE", g_strdup_printf("%" G_GUINT64_FORMAT, thinned->budget));
    if (thinned->window)
        session_add_property(session, "WINDOW_NS", g_strdup_printf("%" G_GUINT64_FORMAT, thinned->window));
    for (int detail = 0; detail < DETAILS; detail++) {
        uint64_t level = thinned->levels[detail];
        if (!level || (detail == DETAIL_WAITS && !session->scheduling))
            continue;
        g_autofree char *amount = amount_of(detail, level);
        g_autofree char *notice =
            level == LEVEL_GONE
                ? g_strdup_printf("--max-size left no room for %s, not even for totals. Raise it.",
                                  detail_phrases[detail].name)
                : g_strdup_printf("--max-size thinned %s: %s%s%s.", detail_phrases[detail].name,
                                  detail_phrases[detail].before, amount, detail_phrases[detail].after);
        session_add_notice(session, notice);
    }
}

const struct replayer thinned_replayer = {
    .first_kind = ENTRY_BUDGET,
    .last_kind = ENTRY_ACTIVITY_TALLY,
    .create = create,
    .destroy = destroy,
    .read = read_entry,
    .close = tell,
};
