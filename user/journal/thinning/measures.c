/* Samples and gaps. */
#include "journal/thinning/pass.h"

/*
 * Of a thread's samples, every 2^level-th stays, and weighs for them all. That is told by weight, because the
 * kernel's rate falls too. Each thread starts at another phase, or short ones would have no samples at all.
 */
void thin_sample(struct thinning *thinning, const struct journal_entry *entry)
{
    bool has_stack = pass_follow_stack(thinning, entry, SAMPLE_STACK);
    uint64_t period = entry_field(entry, SAMPLE_PERIOD);
    uint64_t weight = period ? period : thinning->session_period;
    if (!thinning->pass.out) {
        thinning->sampled_weight += (double)weight;
        thinning->sample_count++;
    }
    if (!has_stack || !thinning->pass.in_window)
        return;
    uint64_t *fields = memcpy(thinning->fields, entry->fields, SAMPLE_STACK * sizeof *fields);
    struct thin_life *owner = &threads_owner(thinning, &fields[SAMPLE_TID])->life;
    unsigned level = thinning->levels[DETAIL_SAMPLES];
    uint64_t wanted = MAX(thinning->first_period, 1) << level;
    if (level && weight < wanted) {
        if (!owner->has_credit) {
            uint64_t phase = (thinning->end + thinning->pass.phases++) * UINT64_C(0x9e3779b97f4a7c15);
            owner->credit = (uint64_t)((unsigned __int128)phase * wanted >> 64);
            owner->has_credit = true;
        }
        owner->credit += weight;
        if (owner->credit < wanted)
            return;
        owner->credit -= wanted;
        fields[SAMPLE_PERIOD] = wanted;
    }
    pass_emit_with_stack(thinning, entry, SAMPLE_STACK);
}

/* The gaps of a slot become one that takes them all in. */
void thin_gap(struct thinning *thinning, const struct journal_entry *entry)
{
    uint64_t end = entry->time + entry_field(entry, GAP_DURATION);
    if ((thinning->is_cut && end < thinning->start) || (thinning->is_dump && entry->time > thinning->end))
        return;
    if (!thinning->levels[DETAIL_GAPS]) {
        pass_emit(thinning, entry);
        return;
    }
    struct journal_entry like = *entry;
    like.field_count = GAP_COUNT + 1;
    struct sum *sum = pass_sum(thinning, (struct sum_key){.numbers = {entry_field(entry, GAP_CAUSE)}}, &like);
    end = MAX(end, sum->began + sum->fields[GAP_DURATION]);
    sum->entry.time = sum->began = MIN(sum->began, entry->time);
    sum->fields[GAP_DURATION] = end - sum->began;
    sum->fields[GAP_CAUSE] = entry_field(entry, GAP_CAUSE);
    sum->fields[GAP_COUNT] += entry_field(entry, GAP_COUNT);
}
