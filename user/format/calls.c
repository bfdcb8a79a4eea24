#include "format/calls.h"

#include <glib.h>

#include "base/varint.h"

void call_as_tally(const struct journal_entry *call, uint64_t fields[CALL_AS_TALLY_FIELDS])
{
    bool is_syscall = entry_field(call, CALL_FUNCTION) < FIRST_PROBED_FUNCTION;
    uint64_t role = is_syscall && entry_field(call, CALL_WORD_COUNT) >= IO_WORDS
                        ? entry_field(call, CALL_WORDS + IO_WORD_ROLE)
                        : IO_NONE;
    uint64_t handle = role == IO_NONE ? 0 : entry_field(call, CALL_WORDS + IO_WORD_HANDLE);
    bool writes = role == IO_WRITE || role == IO_FLUSH;
    int64_t result = (int64_t)zigzag_decode(entry_field(call, CALL_RESULT));
    uint64_t duration = entry_field(call, CALL_AGE);
    fields[TALLY_TID] = entry_field(call, CALL_TID);
    fields[TALLY_FUNCTION] = entry_field(call, CALL_FUNCTION);
    fields[TALLY_AGE] = fields[TALLY_UNFINISHED] = 0;
    fields[TALLY_COUNT] = 1;
    fields[TALLY_ERRORS] = is_syscall && result < 0 && result >= -ERRNO_MAX;
    fields[TALLY_READ_HANDLE] = writes ? 0 : handle;
    fields[TALLY_WRITTEN_HANDLE] = role == IO_TRANSFER ? entry_field(call, CALL_WORDS + IO_WORD_OTHER)
                                   : writes            ? handle
                                                       : 0;
    fields[TALLY_TOTAL] = fields[TALLY_LEAST] = fields[TALLY_MOST] = duration;
    fields[TALLY_BYTES] =
        role == IO_READ || role == IO_WRITE || role == IO_TRANSFER ? (uint64_t)MAX(result, 0) : 0;
    fields[TALLY_ROLE] = role;
    fields[TALLY_FIRST_BUCKET] = TALLY_BUCKETS;
    fields[TALLY_HISTOGRAM] = tally_bin_field(duration_bin(duration), 1);
    fields[TALLY_HISTOGRAM + 1] =
        tally_bin_field(TALLY_RECURSIVE_TIME, entry_field(call, CALL_FLAGS) & CALL_RECURSIVE ? duration : 0);
}

GArray *tally_sum_new(void)
{
    return g_array_set_size(g_array_new(FALSE, TRUE, sizeof(uint64_t)), TALLY_HISTOGRAM + TALLY_BUCKETS);
}

static void add_bin(GArray *sum, uint64_t field)
{
    uint64_t *fields = (void *)sum->data;
    uint64_t bin = tally_field_bin(field);
    guint at = TALLY_HISTOGRAM + TALLY_BUCKETS;
    for (guint end = sum->len; at < end;) {
        guint middle = (at + end) / 2;
        if (tally_field_bin(fields[middle]) < bin)
            at = middle + 1;
        else
            end = middle;
    }
    if (at < sum->len && tally_field_bin(fields[at]) == bin)
        fields[at] += field - bin;
    else
        g_array_insert_val(sum, at, field);
}

void tally_sum_add(GArray *sum, const struct journal_entry *tally)
{
    static const enum tally_field amounts[] = {TALLY_COUNT, TALLY_ERRORS, TALLY_UNFINISHED, TALLY_TOTAL,
                                               TALLY_BYTES};
    uint64_t *fields = (void *)sum->data;
    uint64_t least = entry_field(tally, TALLY_LEAST);
    if (entry_field(tally, TALLY_MOST) ||
        entry_field(tally, TALLY_COUNT) > entry_field(tally, TALLY_UNFINISHED))
        fields[TALLY_LEAST] = fields[TALLY_MOST] || fields[TALLY_COUNT] > fields[TALLY_UNFINISHED]
                                  ? MIN(fields[TALLY_LEAST], least)
                                  : least;
    fields[TALLY_MOST] = MAX(fields[TALLY_MOST], entry_field(tally, TALLY_MOST));
    for (size_t i = 0; i < G_N_ELEMENTS(amounts); i++)
        fields[amounts[i]] += entry_field(tally, amounts[i]);
    uint32_t field = TALLY_HISTOGRAM;
    for (uint64_t bucket = entry_field(tally, TALLY_FIRST_BUCKET);
         bucket < TALLY_BUCKETS && field < tally->field_count; bucket++)
        fields[TALLY_HISTOGRAM + bucket] += tally->fields[field++];
    for (; field < tally->field_count; field++)
        if (tally_field_count(tally->fields[field]))
            add_bin(sum, tally->fields[field]);
}
