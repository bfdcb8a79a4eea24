/* Where the sound blocks of a journal are, stream by stream. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct indexed_stream {
    uint32_t id;
    GArray *block_offsets;
};

struct journal_index {
    int file;
    GHashTable *streams;
    uint64_t damaged_bytes;
    GArray *damaged_offsets;
};

/* Clear it even after a failure. */
bool journal_index_build(struct journal_index *index, int file, GError **error);
void journal_index_clear(struct journal_index *index);

/* A block's entries. NULL when they cannot be had, and `size` is then the bytes lost. Threads may share the
 * index. */
uint8_t *journal_index_load(const struct journal_index *index, uint64_t offset, size_t *size);
