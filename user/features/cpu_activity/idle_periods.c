#include "features/cpu_activity/idle_periods.h"

#include <inttypes.h>

#include "base/units.h"
#include "format/cpu_activity.h"
#include "format/kernel_names.h"

/* In less, a shallow state wastes too little to be worth a look. */
#define LONG_PERIOD NS_PER_MS

enum {
    STATES_MAX = 16 /* the kernel has room for 10 */
};

struct idle_state {
    uint32_t name; /* a string; 0 when it was not described */
    uint32_t site; /* plus one; 0 until it is entered */
    uint64_t residency;
    bool disabled;
};

struct sleeper {
    struct idle_periods *periods;
    struct timeline_cpu *cpu;
    struct idle_state states[STATES_MAX];
    uint32_t found_in; /* just after the start */
    bool seen;

    /* The period that is on the track. It stays there for a moment after its end, until its cause shows. */
    uint32_t state;
    uint64_t since;
    uint64_t until; /* 0 while it lasts */
    uint32_t cause; /* a string; 0 while there is none */
};

struct idle_periods {
    struct timeline *timeline;
    GHashTable *sleepers; /* by CPU */
    uint64_t count;
    uint64_t shallow_count;
    uint64_t shallow_ns;
    uint32_t woken;
    uint32_t unknown;
    struct {
        uint32_t ended_by, deeper, disabled;
    } attributes;
};

struct idle_periods *idle_periods_new(struct timeline *timeline)
{
    struct catalog *catalog = timeline->catalog;
    struct idle_periods *periods = g_new0(struct idle_periods, 1);
    periods->timeline = timeline;
    periods->sleepers = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    periods->woken = catalog_string(catalog, "[wake-up]");
    periods->unknown = catalog_string(catalog, "[unknown]");
    periods->attributes.ended_by =
        catalog_attribute(catalog, ENDED_BY_ATTRIBUTE, "what woke the CPU", OTF2_TYPE_STRING);
    periods->attributes.deeper = catalog_attribute(
        catalog, DEEPER_STATE_ATTRIBUTE, "the idle state that so long a period called for", OTF2_TYPE_STRING);
    periods->attributes.disabled = catalog_attribute(catalog, DEEPER_DISABLED_ATTRIBUTE,
                                                     "1 if that state was disabled", OTF2_TYPE_UINT32);
    return periods;
}

void idle_periods_free(struct idle_periods *periods)
{
    g_hash_table_unref(periods->sleepers);
    g_free(periods);
}

static struct sleeper *find_sleeper(struct idle_periods *periods, uint16_t cpu)
{
    struct sleeper *sleeper = g_hash_table_lookup(periods->sleepers, GUINT_TO_POINTER(cpu));
    if (!sleeper) {
        sleeper = g_new0(struct sleeper, 1);
        sleeper->periods = periods;
        sleeper->cpu = timeline_find_cpu(periods->timeline, cpu);
        g_hash_table_insert(periods->sleepers, GUINT_TO_POINTER(cpu), sleeper);
    }
    return sleeper;
}

static uint32_t valid_state(uint64_t state)
{
    return (uint32_t)MIN(state, STATES_MAX - 1);
}

static bool is_on_track(const struct sleeper *sleeper)
{
    return sleeper->cpu->depth && sleeper->cpu->activities[0].key == IDLE_KEY;
}

/* The deepest that pays in so long a time; a disabled one only if no other does. NULL for none. */
static const struct idle_state *deeper_state(const struct sleeper *sleeper, uint64_t duration)
{
    const struct idle_state *best = NULL;
    for (uint32_t i = sleeper->state + 1; i < STATES_MAX && duration >= LONG_PERIOD; i++) {
        const struct idle_state *state = &sleeper->states[i];
        if (state->name && state->residency <= duration && (!best || best->disabled || !state->disabled))
            best = state;
    }
    return best;
}

static void leave_period(struct sleeper *sleeper, uint32_t cause_otherwise)
{
    struct idle_periods *periods = sleeper->periods;
    struct timeline *timeline = periods->timeline;
    struct timeline_cpu *cpu = sleeper->cpu;
    cpu->before_next = NULL;
    if (!is_on_track(sleeper))
        return;
    uint64_t until = sleeper->until ? sleeper->until : timeline->now;
    uint32_t cause = sleeper->cause ? sleeper->cause : sleeper->until ? cause_otherwise : 0;
    cpus_leave(timeline, cpu, until, 1);
    if (cause)
        cpus_add_attribute(timeline, cpu, until, periods->attributes.ended_by, cause);
    const struct idle_state *deeper = deeper_state(sleeper, until - sleeper->since);
    if (deeper) {
        cpus_add_attribute(timeline, cpu, until, periods->attributes.deeper, deeper->name);
        if (deeper->disabled)
            cpus_add_attribute(timeline, cpu, until, periods->attributes.disabled, 1);
        periods->shallow_count++;
        periods->shallow_ns += until - sleeper->since;
    }
    cpus_leave(timeline, cpu, until, 0);
}

/* A CPU that watches its task's flags is woken without an interrupt. */
static void leave_before_next(void *context, G_GNUC_UNUSED struct timeline_cpu *cpu, bool switching)
{
    struct sleeper *sleeper = context;
    leave_period(sleeper, switching ? sleeper->periods->woken : sleeper->periods->unknown);
}

static void enter_period(struct sleeper *sleeper, uint32_t number, uint64_t time)
{
    struct timeline *timeline = sleeper->periods->timeline;
    struct idle_state *state = &sleeper->states[number];
    if (!state->site) {
        g_autofree char *name = number == CPU_OFFLINE ? g_strdup(OFFLINE_REGION)
                                : state->name ? g_strdup(timeline->catalog->strings->pdata[state->name])
                                              : g_strdup_printf("state%u", number - 1);
        state->site = catalog_artificial_site(timeline->catalog, name, IDLE_STATES_GROUP) + 1;
    }
    cpus_leave(timeline, sleeper->cpu, time, 0);
    cpus_enter(timeline, sleeper->cpu, time, IDLE_KEY, state->site - 1);
    sleeper->state = number;
    sleeper->since = time;
    sleeper->until = 0;
    sleeper->cause = 0;
    if (number == CPU_OFFLINE) {
        sleeper->cpu->before_next = leave_before_next;
        sleeper->cpu->before_next_context = sleeper;
    } else {
        sleeper->periods->count++;
    }
}

/* A CPU's first record tells the state that it has been in since the start. */
static void see(struct sleeper *sleeper, uint32_t state)
{
    if (sleeper->seen)
        return;
    sleeper->seen = true;
    struct timeline *timeline = sleeper->periods->timeline;
    if (state == CPU_AWAKE || sleeper->cpu->track.last_time > timeline->session->start)
        return;
    cpus_settle(timeline, sleeper->cpu, TID_IDLE);
    enter_period(sleeper, state, timeline->session->start);
}

static void read_change(struct sleeper *sleeper, uint32_t from, uint32_t to)
{
    struct timeline *timeline = sleeper->periods->timeline;
    see(sleeper, from);
    cpus_settle(timeline, sleeper->cpu, TID_IDLE);
    if (to != CPU_AWAKE) {
        leave_period(sleeper, sleeper->periods->unknown);
        enter_period(sleeper, to, timeline->now);
    } else if (is_on_track(sleeper) && !sleeper->until) {
        sleeper->until = timeline->now;
        sleeper->cpu->before_next = leave_before_next;
        sleeper->cpu->before_next_context = sleeper;
    }
}

static void read_found(struct sleeper *sleeper, uint32_t state)
{
    if (state == CPU_OFFLINE)
        read_change(sleeper, sleeper->found_in, state);
    else
        sleeper->found_in = state;
}

static void describe_state(struct idle_periods *periods, const struct journal_entry *entry)
{
    struct sleeper *sleeper = find_sleeper(periods, (uint16_t)entry_field(entry, IDLE_STATE_CPU));
    sleeper->states[valid_state(entry_field(entry, IDLE_STATE_NUMBER))] = (struct idle_state){
        .name = catalog_string(periods->timeline->catalog, entry->texts[0]),
        .residency = entry_field(entry, IDLE_STATE_RESIDENCY),
        .disabled = entry_field(entry, IDLE_STATE_DISABLED),
    };
}

void idle_periods_read(struct idle_periods *periods, const struct journal_entry *entry)
{
    uint32_t to = valid_state(entry_field(entry, IDLE_TO));
    if (entry->kind == ENTRY_IDLE_STATE)
        describe_state(periods, entry);
    else if (entry_field(entry, IDLE_FOUND_CPU))
        read_found(find_sleeper(periods, (uint16_t)(entry_field(entry, IDLE_FOUND_CPU) - 1)), to);
    else
        read_change(find_sleeper(periods, (uint16_t)entry->cpu), valid_state(entry_field(entry, IDLE_FROM)),
                    to);
}

void idle_periods_interrupt(struct idle_periods *periods, uint32_t cpu, uint64_t state, uint32_t name)
{
    struct sleeper *sleeper = find_sleeper(periods, (uint16_t)cpu);
    see(sleeper, valid_state(state));
    /* Without switches, a period that no interrupt ended is still open at the next one. */
    if (sleeper->state != CPU_OFFLINE && !sleeper->cause &&
        (!sleeper->until || periods->timeline->now - sleeper->until < 100 * NS_PER_US))
        sleeper->cause = name;
    if (sleeper->until)
        leave_period(sleeper, periods->unknown);
}

void idle_periods_close(struct idle_periods *periods)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, periods->sleepers);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct sleeper *sleeper = value;
        see(sleeper, sleeper->found_in);
        leave_period(sleeper, periods->unknown);
    }
}

void idle_periods_summarize(const struct idle_periods *periods, GString *text)
{
    g_string_append_printf(text, "\nidle periods: %" PRIu64 " (--view idle)", periods->count);
    if (periods->shallow_count)
        g_string_append_printf(
            text, "\n  %" PRIu64 " long ones in a shallow state, %.3f s in all (--view idle --by period)",
            periods->shallow_count, (double)periods->shallow_ns / NS_PER_S);
}
