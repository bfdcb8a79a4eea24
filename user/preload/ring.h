/* The writing end of a thread's ring. No descriptor stays open, so the program cannot close or reuse one. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "preload/settings.h"

enum {
    RING_PREFETCH_BYTES = 2048,
    CACHE_LINE_BYTES = 64,
};

struct ring_writer {
    struct preload_memory *memory;
    uint64_t head;       /* ahead of the memory's until ring_publish() */
    uint64_t easy_until; /* up to this position, there is no need to look at the recorder's */
    uint64_t woke_at;    /* the position at which the recorder was last woken */
    uint64_t stuck_at;   /* the recorder's position, plus one, where it was waited for in vain */
    bool is_crowded;     /* what is left is for totals, and for the ends of kept requests */
};

/* Hands new memory to the recorder. False without one. */
bool ring_open(struct ring_writer *ring, const void *library_address);
void ring_close(struct ring_writer *ring);

/* Brings `is_crowded` up to date, and gives the free bytes. */
size_t ring_look(struct ring_writer *ring);

/* Also finds out whether the recorder still lives. */
void ring_wake(struct ring_writer *ring);

/* Waits until the ring is no longer crowded, but not for long. */
void ring_wait(struct ring_writer *ring);

void *ring_reserve_slowly(struct ring_writer *ring, size_t bytes);

static inline size_t ring_rounded(size_t bytes)
{
    return (bytes + sizeof(struct preload_header) - 1) & ~(sizeof(struct preload_header) - 1);
}

/* A record with that header. NULL, and counted as lost, if the recorder makes no room within a moment. */
static ALWAYS_INLINE void *ring_reserve(struct ring_writer *ring, struct preload_header header)
{
    header.bytes = (uint16_t)ring_rounded(header.bytes);
    struct preload_header *record = ring->head + header.bytes <= ring->easy_until
                                        ? (void *)&ring->memory->ring[ring->head % PRELOAD_RING_BYTES]
                                        : ring_reserve_slowly(ring, header.bytes);
    if (!record)
        return NULL;
    for (size_t at = 0; at < header.bytes; at += CACHE_LINE_BYTES)
        __builtin_prefetch((char *)record + RING_PREFETCH_BYTES + at, 1);
    ring->head += header.bytes;
    *record = header;
    return record;
}

static inline void ring_publish(struct ring_writer *ring)
{
    atomic_store_explicit(&ring->memory->head, ring->head, memory_order_release);
}

/* For a counter that only this thread changes. */
static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                          memory_order_release);
}
