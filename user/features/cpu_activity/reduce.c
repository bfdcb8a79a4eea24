/* Interrupts and idle states become counts and times by name. Frequencies are read once a slot. */
#include "format/cpu_activity.h"
#include "journal/thinning/activity.h"
#include "journal/thinning/reducer.h"

static void thin_irq(struct thinning *thinning, const struct journal_entry *entry)
{
    if (activity_passes(thinning, entry))
        return;
    uint64_t class = entry_field(entry, IRQ_CLASS) % IRQ_CLASSES;
    uint32_t number = (uint32_t)entry_field(entry, IRQ_NUMBER);
    void *key =
        activity_key(ENTRY_IRQ, ((uint64_t)number * IRQ_CLASSES + class) << STREAM_CPU_BITS | entry->cpu);
    const struct journal_entry *entered = g_hash_table_lookup(thinning->pass.held, key);
    if (entry_field(entry, IRQ_STEP) == IRQ_ENTERED) {
        activity_hold(thinning, key, entry);
    } else if (entry_field(entry, IRQ_STEP) == IRQ_LEFT && entered) {
        const char *name = entered->texts[0][0] ? entered->texts[0]
                                                : session_definition(thinning, ENTRY_IRQ_NAME, class, number);
        g_autofree char *numbered = name ? NULL : g_strdup_printf("irq %u", number);
        activity_add(thinning, ACTIVITY_IRQ, name ? name : numbered, 1, entered->time, 0);
        g_hash_table_remove(thinning->pass.held, key);
    }
}

static uint32_t idle_cpu(const struct journal_entry *entry)
{
    uint64_t found = entry_field(entry, IDLE_FOUND_CPU);
    return found ? (uint16_t)(found - 1) : entry->cpu;
}

static void add_idle_period(struct thinning *thinning, uint32_t cpu, uint64_t state, uint64_t since)
{
    if (state == CPU_AWAKE || state == CPU_OFFLINE)
        return;
    const char *known = session_definition(thinning, ENTRY_IDLE_STATE, cpu, state);
    g_autofree char *name = known ? g_strdup_printf("cpu %u %s", cpu, known)
                                  : g_strdup_printf("cpu %u state%u", cpu, (unsigned)state - 1);
    activity_add(thinning, ACTIVITY_IDLE, name, 1, since, 0);
}

static void thin_idle(struct thinning *thinning, const struct journal_entry *entry)
{
    void *key = activity_key(ENTRY_IDLE, idle_cpu(entry));
    const struct journal_entry *last = g_hash_table_lookup(thinning->pass.held, key);
    bool is_found = entry_field(entry, IDLE_FOUND_CPU) && entry_field(entry, IDLE_TO) != CPU_OFFLINE;
    if (!activity_passes(thinning, entry) && !is_found)
        add_idle_period(thinning, idle_cpu(entry),
                        last ? entry_field(last, IDLE_TO) : entry_field(entry, IDLE_FROM),
                        last ? last->time : 0);
    if (!last || !is_found)
        activity_hold(thinning, key, entry);
}

static void thin_frequency(struct thinning *thinning, const struct journal_entry *entry)
{
    uint16_t cpu = (uint16_t)entry_field(entry, FREQUENCY_CPU);
    if (!thinning->pass.in_window) {
        activity_hold(thinning, activity_key(ENTRY_FREQUENCY, cpu), entry);
    } else if (!activity_passes(thinning, entry)) {
        struct journal_entry like = *entry;
        like.field_count = FREQUENCY_KILOHERTZ + 1;
        struct sum *sum = pass_sum(thinning, (struct sum_key){.numbers = {cpu}}, &like);
        sum->fields[FREQUENCY_CPU] = cpu;
        sum->fields[FREQUENCY_KILOHERTZ] = entry_field(entry, FREQUENCY_KILOHERTZ);
    }
}

static void restate(G_GNUC_UNUSED void *key, void *held, void *context)
{
    struct thinning *thinning = context;
    const struct journal_entry *entry = held;
    if (entry->kind == ENTRY_FREQUENCY)
        pass_emit(thinning, entry);
    else if (entry->kind == ENTRY_IDLE && !thinning->levels[DETAIL_CPUS])
        pass_emit(
            thinning,
            &(struct journal_entry){
                .kind = ENTRY_IDLE,
                ENTRY_FIELDS([IDLE_TO] = entry_field(entry, IDLE_TO), [IDLE_FOUND_CPU] = idle_cpu(entry) + 1),
                .stream = entry->stream,
                .cpu = entry->cpu});
}

static void enter_window(struct thinning *thinning)
{
    g_hash_table_foreach(thinning->pass.held, restate, thinning);
}

static void release(G_GNUC_UNUSED void *key, void *held, void *context)
{
    struct thinning *thinning = context;
    const struct journal_entry *entry = held;
    if (!activity_is_thinned(thinning, entry))
        return;
    if (entry->kind == ENTRY_IDLE && thinning->is_last) {
        add_idle_period(thinning, idle_cpu(entry), entry_field(entry, IDLE_TO), entry->time);
    } else if (entry->kind == ENTRY_IDLE) {
        /* From awake, or the next thinning would count the period before it once more. */
        pass_emit_uncharged(
            thinning, &(struct journal_entry){
                          .kind = ENTRY_IDLE,
                          .time = entry->time,
                          ENTRY_FIELDS([IDLE_FROM] = CPU_AWAKE, [IDLE_TO] = entry_field(entry, IDLE_TO)),
                          .stream = entry->stream,
                          .cpu = idle_cpu(entry)});
    } else if (entry->kind == ENTRY_IRQ && !thinning->is_last) {
        pass_emit_uncharged(thinning, entry);
    }
}

/* What is still going on is left for the next thinning, which will see its end. */
static void finish(struct thinning *thinning)
{
    g_hash_table_foreach(thinning->pass.held, release, thinning);
}

static const struct reduce_rule rules[] = {
    {ENTRY_IRQ_NAME, thin_activity_definition, DETAIL_CPUS, 0, 0},
    {ENTRY_IDLE_STATE, thin_activity_definition, DETAIL_CPUS, 0, 0},
    {ENTRY_IRQ, thin_irq, DETAIL_CPUS, 14, 0},
    {ENTRY_IDLE, thin_idle, DETAIL_CPUS, 18, 0},
    {ENTRY_FREQUENCY, thin_frequency, DETAIL_CPUS, 20, 0},
    {0},
};

const struct reducer cpu_activity_reducer = {.rules = rules, .enter_window = enter_window, .finish = finish};
