/* Turning a ring's running count of lost records into gaps in time. */
#pragma once

#include <stdint.h>

#include "journal/writer.h"

/* All zeros, with `cause` and `last_time` set, has lost nothing. */
struct loss_meter {
    enum gap_cause cause;
    uint32_t accounted;
    uint64_t last_time; /* nothing unaccounted was lost before this */
    uint64_t from;      /* what has not yet been taken */
    uint64_t to;
    uint64_t count;
};

/* By `time`, the ring had lost `total` records. */
static inline void loss_meter_observe(struct loss_meter *meter, uint32_t total, uint64_t time)
{
    if ((int32_t)(total - meter->accounted) > 0) {
        if (meter->count == 0)
            meter->from = meter->last_time;
        meter->to = time;
        meter->count += total - meter->accounted;
        meter->accounted = total;
    }
    meter->last_time = time;
}

/* Where gaps go. Until there is a stream, they are before the recording and do not count. */
struct gap_log {
    struct journal_stream *stream;
    uint64_t lost;
};

void gap_log_add(struct gap_log *log, enum gap_cause cause, uint64_t from, uint64_t to, uint64_t count);
void gap_log_take(struct gap_log *log, struct loss_meter *meter);
