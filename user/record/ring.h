/* The reading end of a BPF ring buffer. libbpf's reads until the ring is empty, which a busy ring never is.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "records.h"

/* All zeros is a closed ring. */
struct ring {
    _Atomic unsigned long *consumed;
    const _Atomic unsigned long *produced;
    const uint8_t *data;
    size_t size;
    unsigned long position;
    unsigned long available; /* where the producer last was */
    GQueue backlog;          /* GBytes: records that have left the ring unread */
    size_t backlog_bytes;
};

/* False with errno. The mappings keep the ring alive without the descriptor. */
bool ring_open(struct ring *ring, int map, size_t size);
void ring_close(struct ring *ring);

/* Moves records to memory, about `most_bytes` at most, if the ring has begun to fill. Returns the bytes
 * moved. They are still read in their turn, but what ring_peek() has returned becomes invalid. */
size_t ring_make_room(struct ring *ring, size_t most_bytes);

/* The oldest record, or NULL. Waits for one that is being written, as later ones may be complete. */
const struct record_header *ring_peek(struct ring *ring, size_t *size);
void ring_advance(struct ring *ring, size_t size);
