/* What becomes of each kind of entry, and roughly what it costs in an archive. */
#include "journal/thinning/activity.h"
#include "journal/thinning/reducer.h"

static void keep(struct thinning *thinning, const struct journal_entry *entry)
{
    if (entry->stream == STREAM_SESSION)
        pass_emit_once(thinning, entry);
    else if (thinning->pass.in_window)
        pass_emit(thinning, entry);
}

static void write_anew(G_GNUC_UNUSED struct thinning *thinning,
                       G_GNUC_UNUSED const struct journal_entry *entry)
{
}

static const struct reduce_rule own_rules[] = {
    {ENTRY_SESSION, thin_session, DETAILS, 0, 0},
    {ENTRY_CPU, keep, DETAILS, 100, 0},
    {ENTRY_PROGRESS, write_anew, DETAILS, 0, 0},
    {ENTRY_THINNED, write_anew, DETAILS, 0, 0},
    {ENTRY_OVERHEAD, thin_overhead, DETAILS, 0, 0},
    {ENTRY_GAP, thin_gap, DETAIL_GAPS, 100, 0},
    {ENTRY_THREAD, thin_thread, DETAIL_THREADS, 200, 0},
    {ENTRY_THREAD_END, thin_thread, DETAIL_THREADS, 30, 0},
    {ENTRY_CPU_TIME, thin_thread, DETAIL_THREADS, 10, 0},
    {ENTRY_CONTAINER, thin_thread, DETAILS, 0, 0},
    {ENTRY_STATE, thin_state, DETAIL_THREADS, 0, 0},
    {ENTRY_RENAME, thin_thread, DETAIL_NAMES, 20, 0},
    {ENTRY_EXEC, thin_thread, DETAIL_NAMES, 15, 0},
    {ENTRY_SWITCH, thin_switch, DETAIL_WAITS, 20, 0},
    {ENTRY_CPU_OFFLINE, thin_offline, DETAIL_WAITS, 20, 0},
    {ENTRY_WAKE, thin_wake, DETAIL_WAITS, 20, 0},
    {ENTRY_WAIT_STACK, thin_wait_stack, DETAIL_WAITS, 5, 0},
    {ENTRY_WAIT_TALLY, thin_wait_tally, DETAIL_WAITS, 25, 4},
    {ENTRY_SAMPLE, thin_sample, DETAIL_SAMPLES, 18, 0},
    {ENTRY_ACTIVITY_TALLY, thin_activity_tally, DETAIL_CPUS, 15, 3},
    {0},
};

static struct reduce_rule rules[ENTRY_KINDS];

static void add_rules(const struct reduce_rule *rule)
{
    for (; rule->apply; rule++)
        rules[rule->kind] = *rule;
}

static void *gather(G_GNUC_UNUSED void *unused)
{
    for (int kind = 0; kind < ENTRY_KINDS; kind++)
        rules[kind] = (struct reduce_rule){kind, keep, DETAILS, 0, 0};
    add_rules(own_rules);
    FOR_FEATURES_WITH (reducer, feature)
        add_rules((*feature)->reducer->rules);
    return NULL;
}

void rules_prepare(void)
{
    static GOnce once = G_ONCE_INIT;
    g_once(&once, gather, NULL);
}

void rules_apply(struct thinning *thinning, const struct journal_entry *entry)
{
    rules[entry->kind].apply(thinning, entry);
}

enum detail rules_detail(const struct journal_entry *entry)
{
    if (entry->kind == ENTRY_ACTIVITY_TALLY && entry->stream == STREAM_BLOCK)
        return DETAIL_BLOCK;
    return rules[entry->kind].detail;
}

uint64_t rules_cost(const struct journal_entry *entry)
{
    uint64_t cost = rules[entry->kind].bytes;
    for (uint32_t i = 0; rules[entry->kind].bytes_per_field && i < entry->field_count; i++)
        cost += entry->fields[i] ? rules[entry->kind].bytes_per_field : 0;
    /* Texts often repeat, and an archive has each once. */
    for (int i = 0; i < ENTRY_TEXTS_MAX; i++)
        cost += entry->texts[i] ? strlen(entry->texts[i]) / 2 : 0;
    return cost;
}
