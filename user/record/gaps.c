#include "record/gaps.h"

void gap_log_add(struct gap_log *log, enum gap_cause cause, uint64_t from, uint64_t to, uint64_t count)
{
    if (!log->stream)
        return;
    if (cause != GAP_THROTTLED)
        log->lost += count;
    journal_append(log->stream, &(struct journal_entry){
                                    .kind = ENTRY_GAP,
                                    .time = from,
                                    ENTRY_FIELDS([GAP_DURATION] = to > from ? to - from : 0,
                                                 [GAP_CAUSE] = cause, [GAP_COUNT] = count),
                                });
}

void gap_log_take(struct gap_log *log, struct loss_meter *meter)
{
    if (meter->count)
        gap_log_add(log, meter->cause, meter->from, meter->to, meter->count);
    meter->count = 0;
}
