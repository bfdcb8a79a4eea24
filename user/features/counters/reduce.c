/* Counters and tracepoints are summed for each thread over a slot. */
#include "format/counters.h"
#include "format/tracepoints.h"
#include "journal/thinning/reducer.h"

/* Its first field is a tid. */
static void emit_for_owner(struct thinning *thinning, const struct journal_entry *entry)
{
    struct journal_entry kept = *entry;
    kept.fields = memcpy(thinning->fields, entry->fields, entry->field_count * sizeof *entry->fields);
    threads_owner(thinning, &thinning->fields[0]);
    pass_emit(thinning, &kept);
}

/* NULL when the entry has been dealt with. */
static struct sum *sum_for_owner(struct thinning *thinning, const struct journal_entry *entry,
                                 uint64_t number, uint32_t field_count)
{
    if (!thinning->pass.out || !thinning->pass.in_window || entry->field_count == 0)
        return NULL;
    if (!thinning->levels[rules_detail(entry)]) {
        emit_for_owner(thinning, entry);
        return NULL;
    }
    uint64_t tid = entry->fields[0];
    const struct thin_thread *owner = threads_owner(thinning, &tid);
    struct journal_entry like = *entry;
    like.field_count = field_count;
    struct sum *sum = pass_sum(thinning, (struct sum_key){owner, {tid, entry->cpu, number}}, &like);
    sum->fields[0] = tid;
    return sum;
}

static void thin_counts(struct thinning *thinning, const struct journal_entry *entry)
{
    const uint32_t most = COUNTS_WORDS + 2 * COUNTERS_MAX;
    struct sum *sum = sum_for_owner(thinning, entry, 0, most);
    for (uint32_t field = COUNTS_ELAPSED; sum && field < MIN(entry->field_count, most); field++)
        sum->fields[field] += entry->fields[field];
}

/* The first hit of a slot stays with its fields, and counts for the others. */
static void thin_hit(struct thinning *thinning, const struct journal_entry *entry)
{
    uint64_t tracepoint = entry_field(entry, HIT_TRACEPOINT);
    uint32_t further =
        HIT_VALUES + GPOINTER_TO_UINT(session_definition(thinning, ENTRY_TRACEPOINT_FIELD, tracepoint, 0));
    struct sum *sum = sum_for_owner(thinning, entry, tracepoint, further + 1);
    if (!sum)
        return;
    for (uint32_t field = HIT_TRACEPOINT; sum->additions == 1 && field < further; field++)
        sum->fields[field] = entry_field(entry, field);
    sum->fields[further] += entry_field(entry, further) + (sum->additions > 1);
    sum->entry.time = sum->began;
}

static const struct reduce_rule rules[] = {
    {ENTRY_COUNTER, pass_emit_once, DETAIL_COUNTERS, 30, 0},
    {ENTRY_COUNTS, thin_counts, DETAIL_COUNTERS, 12, 5},
    {ENTRY_TRACEPOINT, pass_emit_once, DETAIL_TRACEPOINTS, 40, 0},
    {ENTRY_TRACEPOINT_FIELD, pass_emit_once, DETAIL_TRACEPOINTS, 40, 0},
    {ENTRY_TRACEPOINT_HIT, thin_hit, DETAIL_TRACEPOINTS, 15, 4},
    {0},
};

const struct reducer counters_reducer = {.rules = rules};
