/* The reading end of a BPF ring buffer. libbpf's reads until the ring is empty, which a busy ring never is.
 */
#pragma once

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
};

/* False with errno. The mappings keep the ring alive without the descriptor. */
bool ring_open(struct ring *ring, int map, size_t size);
void ring_close(struct ring *ring);

size_t ring_used_bytes(const struct ring *ring);

/* The oldest record, or NULL. Waits for one that is being written, as later ones may be complete. */
const struct record_header *ring_peek(struct ring *ring, size_t *size);
void ring_advance(struct ring *ring, size_t size);
