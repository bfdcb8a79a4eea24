/* A part of an archive's time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Nanoseconds since the archive's start. `from` is inside, `to` is not. */
struct time_range {
    uint64_t from;
    uint64_t to;
};

#define WHOLE_ARCHIVE ((struct time_range){0, UINT64_MAX})

static inline bool time_range_contains(struct time_range range, uint64_t time)
{
    return time >= range.from && time < range.to;
}

/* Nanoseconds of the span that lie in the range. */
static inline uint64_t time_range_overlap(struct time_range range, uint64_t from, uint64_t to)
{
    return MIN(to, range.to) - MIN(MAX(from, range.from), MIN(to, range.to));
}

static inline bool time_range_touches(struct time_range range, uint64_t from, uint64_t to)
{
    return from < range.to && to >= range.from;
}
