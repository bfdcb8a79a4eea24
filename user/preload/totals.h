/* Sums of the calls and messages that are not kept. They lie in the shared memory, and so outlive a crash. */
#pragma once

#include "preload/ring.h"

struct total_key {
    uint64_t site; /* function, path, kind and bin */
    uint64_t comm;
    uint64_t envelope; /* or the file */
    uint64_t since;
};

/* All zeros is empty. */
struct total_index {
    uint64_t due; /* the time from which they should enter the ring; 0 while there are none */
    uint32_t message_rows;
    uint16_t slots[2 * PRELOAD_TOTALS_MAX]; /* a row, plus one */
    struct total_key keys[PRELOAD_TOTALS_MAX];
};

static inline uint64_t total_site(uint16_t function, uint16_t path, uint64_t bin, uint8_t kind)
{
    return function | (uint64_t)path << 16 | bin << 32 | (uint64_t)kind << 48;
}

static inline uint64_t total_envelope(int32_t peer, int32_t tag)
{
    return (uint64_t)(uint32_t)peer << 32 | (uint32_t)tag;
}

/* The quick way, for the caller to add to. NULL unless there is such a row already. */
struct preload_total *totals_find(struct total_index *index, const struct ring_writer *ring,
                                  struct total_key key);

/* `part` is one or more calls of one duration, or one message. */
void totals_add(struct total_index *index, struct ring_writer *ring, struct preload_total part);

/* Moves them into the ring. False, and nothing moved, when that has no room. */
bool totals_flush(struct total_index *index, struct ring_writer *ring, uint64_t time);
