#include "journal/thinning/activity.h"

void thin_activity_tally(struct thinning *thinning, const struct journal_entry *entry)
{
    if (!thinning->pass.in_window || entry_field(entry, ACTIVITY_KIND) >= ACTIVITY_KINDS)
        return;
    struct journal_entry like = *entry;
    like.time = thinning->pass.now;
    like.field_count = ACTIVITY_FIELDS;
    const char *name = g_string_chunk_insert_const(thinning->texts, entry->texts[0]);
    struct sum *sum = pass_sum(
        thinning, (struct sum_key){.numbers = {(uintptr_t)name, entry_field(entry, ACTIVITY_KIND)}}, &like);
    sum->fields[ACTIVITY_KIND] = entry_field(entry, ACTIVITY_KIND);
    for (int field = ACTIVITY_COUNT; field < ACTIVITY_FIELDS; field++)
        sum->fields[field] += entry_field(entry, field);
}

void activity_add(struct thinning *thinning, enum activity_kind kind, const char *name, uint64_t count,
                  uint64_t since, uint64_t bytes)
{
    uint64_t now = thinning->pass.now;
    thin_activity_tally(thinning, &(struct journal_entry){
                                      .kind = ENTRY_ACTIVITY_TALLY,
                                      ENTRY_FIELDS([ACTIVITY_KIND] = kind, [ACTIVITY_COUNT] = count,
                                                   [ACTIVITY_TIME] = now - CLAMP(since, thinning->start, now),
                                                   [ACTIVITY_BYTES] = bytes),
                                      .texts = {name},
                                      .stream = kind == ACTIVITY_BLOCK ? STREAM_BLOCK : STREAM_IRQ,
                                      .cpu = CPU_OF_TALLIES,
                                  });
}

void *activity_key(enum entry_kind kind, uint64_t number)
{
    return GSIZE_TO_POINTER(number * ENTRY_KINDS + kind);
}

void activity_hold(struct thinning *thinning, void *key, const struct journal_entry *entry)
{
    g_hash_table_insert(thinning->pass.held, key, entry_copy(entry));
}

bool activity_passes(struct thinning *thinning, const struct journal_entry *entry)
{
    if (activity_is_thinned(thinning, entry))
        return false;
    if (thinning->pass.in_window)
        pass_emit(thinning, entry);
    return true;
}

bool activity_is_thinned(const struct thinning *thinning, const struct journal_entry *entry)
{
    return thinning->pass.out && thinning->levels[rules_detail(entry)];
}

void thin_activity_definition(struct thinning *thinning, const struct journal_entry *entry)
{
    if (!thinning->is_last || !thinning->levels[rules_detail(entry)])
        pass_emit_once(thinning, entry);
}
