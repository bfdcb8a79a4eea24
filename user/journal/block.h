/*
 * A journal is a series of blocks, each a header and one zstd frame of entries. No block depends on another,
 * so damage costs only the blocks that it touches.
 */
#pragma once

#include <stdint.h>
#include <zlib.h>

#define BLOCK_MAGIC \
    "\x89"          \
    "BOJ"

enum {
    JOURNAL_VERSION = 1,
    BLOCK_TARGET_BYTES = 64 * 1024,
    BLOCK_MAX_BYTES = 512 * 1024,
};

/* Little-endian. */
struct block_header {
    char magic[4];
    uint32_t version;
    uint32_t stream;
    uint32_t stored_bytes;
    uint32_t payload_checksum;
    uint32_t header_checksum; /* of the fields above; lets a reader reject a false start cheaply */
};

static inline uint32_t block_checksum(const void *data, size_t size)
{
    return (uint32_t)crc32_z(0, data, size);
}

static inline uint32_t block_header_checksum(const struct block_header *header)
{
    return block_checksum(header, sizeof *header - sizeof header->header_checksum);
}
