/*
 * Reads a perf ring, whose records can be moved into memory to make room. A ring without BPF holds a few
 * dozen samples, and the unwind tables of a large program take longer than that to read.
 */
#pragma once

#include "record/side_band.h"

/* All zeros is an empty one. */
struct backlog {
    GQueue records;
    size_t bytes;
};

/* Moves the ring's records here once it is a quarter full, up to `most_bytes` in all. Those that
 * backlog_peek() has returned from the ring may then be overwritten, so peek again. */
void backlog_take(struct backlog *backlog, struct side_band *band, size_t most_bytes);
void backlog_clear(struct backlog *backlog);

/* The oldest record here or in the ring; NULL for none. `room` is as for side_band_record(). */
const struct perf_event_header *backlog_peek(const struct backlog *backlog, const struct side_band *band,
                                             void *room);
void backlog_advance(struct backlog *backlog, struct side_band *band, size_t size);
