#include "convert/session.h"

#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "format/thinned.h"

/* Far past any clock's reading, and low enough that sums of times cannot wrap. */
#define TIME_MAX (UINT64_C(1) << 62)
/* Orphans that are closer than this share a gap. */
#define ORPHANS_APART (100 * NS_PER_MS)

enum {
    NOTICES_MAX = 64
};

struct checkpoint {
    uint64_t offset;
    uint64_t time;
};

struct slowing {
    uint64_t time;
    unsigned halvings;
    char *reason;
};

static void clear_slowing(void *slowing)
{
    g_free(((struct slowing *)slowing)->reason);
}

enum {
    PROPERTIES_MAX = 64
};

void session_init(struct session *session)
{
    *session = (struct session){
        .cpus = g_array_new(FALSE, FALSE, sizeof(struct cpu_place)),
        .gaps = g_array_new(FALSE, FALSE, sizeof(struct gap)),
        .checkpoints = g_array_new(FALSE, FALSE, sizeof(struct checkpoint)),
        .notices = g_ptr_array_new_null_terminated(1, g_free, TRUE),
        .properties = g_ptr_array_new_with_free_func(g_free),
        .clock_name = g_strdup("monotonic"),
        .slowings = g_array_new(FALSE, FALSE, sizeof(struct slowing)),
        .end = TIME_MAX,
    };
    g_array_set_clear_func(session->slowings, clear_slowing);
}

void session_clear(struct session *session)
{
    g_array_unref(session->cpus);
    g_array_unref(session->gaps);
    g_array_unref(session->slowings);
    g_array_unref(session->checkpoints);
    g_ptr_array_unref(session->notices);
    g_ptr_array_unref(session->properties);
    g_free(session->clock_name);
    g_free(session->host);
    g_free(session->command_line);
    g_free(session->event);
}

static void set_text(char **field, const char *text)
{
    g_free(*field);
    *field = text_printable(text);
}

/* A journal of an earlier release has its secrets in full. */
static void set_command_line(struct session *session, const char *text)
{
    g_autofree char *masked = secrets_mask(text);
    set_text(&session->command_line, masked);
}

static void add_gap(struct session *session, uint64_t from, uint64_t to)
{
    g_array_append_val(session->gaps, ((struct gap){from, to}));
}

static void add_cpu(struct session *session, const struct journal_entry *entry)
{
    struct cpu_place place = {(uint16_t)entry_field(entry, CPU_NUMBER),
                              (uint32_t)entry_field(entry, CPU_PACKAGE),
                              (uint32_t)entry_field(entry, CPU_CORE)};
    for (guint i = 0; i < session->cpus->len; i++)
        if (g_array_index(session->cpus, struct cpu_place, i).number == place.number)
            return;
    g_array_append_val(session->cpus, place);
}

void session_add_notice(struct session *session, const char *text)
{
    g_autofree char *printable = text_printable(text);
    if (printable[0] && session->notices->len < NOTICES_MAX &&
        !g_ptr_array_find_with_equal_func(session->notices, printable, g_str_equal, NULL))
        g_ptr_array_add(session->notices, g_steal_pointer(&printable));
}

void session_add_property(struct session *session, const char *name, char *value)
{
    GPtrArray *properties = session->properties;
    for (guint i = 0; i < properties->len; i += 2)
        if (strcmp(properties->pdata[i], name) == 0)
            g_ptr_array_remove_range(properties, i, 2);
    g_ptr_array_add(properties, g_strdup(name));
    g_ptr_array_add(properties, value);
}

static void read_property(struct session *session, const char *name, const char *value)
{
    if (name[0] && !name[strspn(name, G_CSET_A_2_Z "_")] && value[0] &&
        session->properties->len < 2 * PROPERTIES_MAX)
        session_add_property(session, name, text_printable(value));
}

static void add_slowing(struct session *session, const struct journal_entry *entry, uint64_t time)
{
    GArray *all = session->slowings;
    uint64_t halvings = entry_field(entry, SLOWED_HALVINGS);
    if (halvings < 64 &&
        halvings > (all->len ? g_array_index(all, struct slowing, all->len - 1).halvings : 0))
        g_array_append_val(all, ((struct slowing){time, (unsigned)halvings, g_strdup(entry->texts[0])}));
}

/* One notice for each run of steps with the same reason. */
static void tell_slowings(struct session *session)
{
    const struct slowing *all = (const void *)session->slowings->data;
    for (guint first = 0, end = 0; first < session->slowings->len; first = end) {
        g_autoptr(GString) text = g_string_new("sampling was slowed");
        const char *of = " of its rate";
        for (; end < session->slowings->len && g_str_equal(all[end].reason, all[first].reason); end++) {
            uint64_t time = MAX(all[end].time, session->start);
            if (end + 1 < session->slowings->len && all[end + 1].time < time + NS_PER_MS &&
                g_str_equal(all[end + 1].reason, all[end].reason))
                continue;
            g_string_append_printf(text, " to 1/%" G_GUINT64_FORMAT "%s at %.3f s,",
                                   UINT64_C(1) << all[end].halvings, of,
                                   (double)(time - session->start) / 1e9);
            of = "";
        }
        g_string_append_printf(text, " %s. Later samples weigh that much more.", all[first].reason);
        session_add_notice(session, text->str);
    }
}

void session_read(struct session *session, const struct journal_entry *entry)
{
    uint64_t time = MIN(entry->time, TIME_MAX);
    switch (entry->kind) {
    case ENTRY_SESSION:
        session->start = time;
        session->realtime_offset = entry_field(entry, SESSION_REALTIME_OFFSET);
        session->scheduling = entry_field(entry, SESSION_SCHEDULING);
        session->cpu_timelines = entry_field(entry, SESSION_CPU_TIMELINES);
        session->dwarf = entry_field(entry, SESSION_DWARF_MODE) <= DWARF_FULL
                             ? entry_field(entry, SESSION_DWARF_MODE)
                             : DWARF_NONE;
        set_text(&session->host, entry->texts[0]);
        set_command_line(session, entry->texts[1]);
        break;
    case ENTRY_CLOCK:
        session->clock_offset = entry_field(entry, CLOCK_FIELD_OFFSET);
        set_text(&session->clock_name, entry->texts[0]);
        break;
    case ENTRY_CPU:
        add_cpu(session, entry);
        break;
    case ENTRY_SAMPLING:
        session->event_counts_time = entry_field(entry, SAMPLING_COUNTS_TIME);
        session->sampling_sees_all = entry_field(entry, SAMPLING_SEES_ALL);
        session->period = entry_field(entry, SAMPLING_PERIOD);
        set_text(&session->event, entry->texts[0]);
        break;
    case ENTRY_THINNED:
        session->cut_at = MIN(entry_field(entry, THINNED_CUT_AT), TIME_MAX);
        session->damaged_before = entry_field(entry, THINNED_DAMAGED_BYTES);
        session->waits_thinned = entry_field(entry, THINNED_LEVELS + DETAIL_WAITS);
        session->symbols_cut = entry_field(entry, THINNED_SYMBOLS_CUT);
        break;
    case ENTRY_SLOWED:
        add_slowing(session, entry, time);
        break;
    case ENTRY_PROPERTY:
        read_property(session, entry->texts[0], entry->texts[1]);
        break;
    case ENTRY_NOTICE:
        session_add_notice(session, entry->texts[0]);
        break;
    case ENTRY_PROGRESS:
        g_array_append_val(session->checkpoints, ((struct checkpoint){entry->offset, time}));
        break;
    case ENTRY_FINISHED:
        session->finished = true;
        session->is_continued = entry_field(entry, FINISHED_IS_CONTINUED);
        session->end = MAX(time, session->start);
        break;
    case ENTRY_GAP:
        session->lost[MIN(entry_field(entry, GAP_CAUSE), GAP_CAUSES - 1)] += entry_field(entry, GAP_COUNT);
        session->mappings_lost |= entry_field(entry, GAP_CAUSE) == GAP_MAPPING_RING;
        add_gap(session, time, time + MIN(entry_field(entry, GAP_DURATION), TIME_MAX));
        break;
    default:
        break;
    }
}

void session_settle(struct session *session, const struct journal_reader *reader)
{
    session->start = MAX(session->start, MIN(session->cut_at, session->end));
    session->cpu_totals = session->cpu_timelines;
    session->cpu_timelines &= !session->waits_thinned;
    session->damaged_bytes = session->damaged_before + journal_reader_damaged_bytes(reader);
}

void session_add_orphan(struct session *session, uint64_t time)
{
    GArray *gaps = session->gaps;
    struct gap *last = gaps->len ? &g_array_index(gaps, struct gap, gaps->len - 1) : NULL;
    if (last && last->from <= time && time <= last->to + ORPHANS_APART)
        last->to = MAX(last->to, time);
    else
        add_gap(session, time, time);
    session->orphans++;
}

/* A block holds what happened between the checkpoints that stand around it in the file. */
static void add_gaps_for_damage(struct session *session, const GArray *damaged_offsets)
{
    const struct checkpoint *checkpoints = (const void *)session->checkpoints->data;
    guint count = session->checkpoints->len;
    guint next = 0;
    for (guint i = 0; i < damaged_offsets->len; i++) {
        while (next < count && checkpoints[next].offset < g_array_index(damaged_offsets, uint64_t, i))
            next++;
        add_gap(session, next ? checkpoints[next - 1].time : session->start,
                next < count ? checkpoints[next].time : session->end);
    }
    if (!session->finished)
        add_gap(session, count ? checkpoints[count - 1].time : session->start, session->end);
}

static int compare_gaps(const void *one, const void *other)
{
    const struct gap *first = one;
    const struct gap *second = other;
    return (first->from > second->from) - (first->from < second->from);
}

static void join_gaps(struct session *session)
{
    g_array_sort(session->gaps, compare_gaps);
    struct gap *gaps = (void *)session->gaps->data;
    guint kept = 0;
    for (guint i = 0; i < session->gaps->len; i++) {
        struct gap gap = {CLAMP(gaps[i].from, session->start, session->end),
                          CLAMP(gaps[i].to, session->start, session->end)};
        gap.to = MAX(gap.to, gap.from);
        if (kept && gap.from <= gaps[kept - 1].to)
            gaps[kept - 1].to = MAX(gaps[kept - 1].to, gap.to);
        else
            gaps[kept++] = gap;
    }
    g_array_set_size(session->gaps, kept);
}

static int compare_cpus(const void *one, const void *other)
{
    const struct cpu_place *first = one;
    const struct cpu_place *second = other;
    if (first->package != second->package)
        return first->package < second->package ? -1 : 1;
    if (first->core != second->core)
        return first->core < second->core ? -1 : 1;
    return first->number < second->number ? -1 : 1;
}

void session_close(struct session *session, const struct journal_reader *reader, uint64_t last_time)
{
    if (!session->finished) {
        session->end = MAX(last_time, session->start);
        for (guint i = 0; i < session->checkpoints->len; i++)
            session->end = MAX(session->end, g_array_index(session->checkpoints, struct checkpoint, i).time);
    }
    session->damaged_bytes = session->damaged_before + journal_reader_damaged_bytes(reader);
    add_gaps_for_damage(session, journal_reader_damaged_offsets(reader));
    join_gaps(session);
    tell_slowings(session);
    g_array_sort(session->cpus, compare_cpus);
}

uint64_t session_lost_records(const struct session *session)
{
    uint64_t lost = session->orphans;
    for (int cause = 0; cause < GAP_CAUSES; cause++)
        lost += cause == GAP_THROTTLED ? 0 : session->lost[cause];
    return lost;
}
