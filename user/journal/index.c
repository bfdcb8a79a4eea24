#include "journal/index.h"

#include <stdatomic.h>
#include <string.h>
#include <zstd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/workers.h"
#include "journal/block.h"

enum {
    SEARCH_BYTES = 4096,
    STREAMS_MAX = 65536,
    BATCH_MAX = 1024
};

#define STORED_MAX_BYTES ZSTD_COMPRESSBOUND(BLOCK_MAX_BYTES)

/* A block, or the damage between two. */
struct block_stretch {
    uint64_t start;
    uint64_t end;
    struct block_header header;
    bool is_block;
};

/* Stretches whose payloads several threads check at once. */
struct batch {
    const struct journal_index *index;
    size_t count;
    atomic_size_t next_to_check;
    struct block_stretch stretches[BATCH_MAX];
};

static void free_decompressor(void *decompressor)
{
    ZSTD_freeDCtx(decompressor);
}

static GPrivate thread_decompressor = G_PRIVATE_INIT(free_decompressor);

static void free_stream(void *pointer)
{
    struct indexed_stream *stream = pointer;
    g_array_unref(stream->block_offsets);
    g_free(stream);
}

static bool read_header(const struct journal_index *index, uint64_t offset, struct block_header *header)
{
    return store_read(&index->store, header, sizeof *header, offset) &&
           memcmp(header->magic, BLOCK_MAGIC, sizeof header->magic) == 0 &&
           header->header_checksum == block_header_checksum(header) &&
           header->stored_bytes <= STORED_MAX_BYTES;
}

/* NULL when it is damaged. */
static uint8_t *read_payload(const struct journal_index *index, uint64_t offset,
                             const struct block_header *header)
{
    uint8_t *stored = g_malloc(header->stored_bytes + 1);
    if (!store_read(&index->store, stored, header->stored_bytes, offset + sizeof *header) ||
        header->payload_checksum != block_checksum(stored, header->stored_bytes))
        g_clear_pointer(&stored, g_free);
    return stored;
}

static uint64_t find_magic(const struct journal_index *index, uint64_t offset, uint64_t size)
{
    const size_t magic_bytes = strlen(BLOCK_MAGIC);
    char bytes[SEARCH_BYTES];
    for (; offset + magic_bytes <= size; offset += SEARCH_BYTES - magic_bytes) {
        size_t length = MIN(SEARCH_BYTES, size - offset);
        const char *found = store_read(&index->store, bytes, length, offset)
                                ? memmem(bytes, length, BLOCK_MAGIC, magic_bytes)
                                : NULL;
        if (found)
            return offset + (uint64_t)(found - bytes);
    }
    return size;
}

static bool index_block(struct journal_index *index, uint32_t id, uint64_t offset)
{
    struct indexed_stream *stream = g_hash_table_lookup(index->streams, GUINT_TO_POINTER(id));
    if (!stream) {
        if (g_hash_table_size(index->streams) == STREAMS_MAX)
            return false;
        stream = g_new(struct indexed_stream, 1);
        *stream = (struct indexed_stream){id, g_array_new(FALSE, FALSE, sizeof(uint64_t))};
        g_hash_table_insert(index->streams, GUINT_TO_POINTER(id), stream);
    }
    g_array_append_val(stream->block_offsets, offset);
    return true;
}

static void note_damage(struct journal_index *index, uint64_t start, uint64_t end)
{
    index->damaged_bytes += end - start;
    g_array_append_val(index->damaged_offsets, start);
}

/* Finds the next stretches from `offset` on, by the headers alone. */
static bool scan(struct batch *batch, uint64_t *offset, uint64_t size, GError **error)
{
    for (batch->count = 0; batch->count < BATCH_MAX && *offset + sizeof(struct block_header) <= size;) {
        struct block_stretch stretch = {.start = *offset};
        stretch.is_block = read_header(batch->index, *offset, &stretch.header);
        if (stretch.is_block && stretch.header.version > JOURNAL_VERSION)
            return fail(error,
                        "it has format %u, and this program reads up to %d.\nUse a newer " PROGRAM_NAME ".",
                        stretch.header.version, JOURNAL_VERSION);
        *offset = stretch.end = stretch.is_block
                                    ? *offset + sizeof stretch.header + stretch.header.stored_bytes
                                    : find_magic(batch->index, *offset + 1, size);
        if (stretch.end <= size)
            batch->stretches[batch->count++] = stretch;
    }
    return true;
}

static void *check_payloads(void *context)
{
    struct batch *batch = context;
    for (size_t i; (i = batch->next_to_check++) < batch->count;) {
        struct block_stretch *stretch = &batch->stretches[i];
        g_autofree uint8_t *stored =
            stretch->is_block ? read_payload(batch->index, stretch->start, &stretch->header) : NULL;
        stretch->is_block = stored;
    }
    return NULL;
}

static bool index_blocks(struct journal_index *index, uint64_t size, struct batch *batch, GError **error)
{
    for (uint64_t offset = 0; offset + sizeof(struct block_header) <= size;) {
        if (!scan(batch, &offset, size, error))
            return false;
        batch->next_to_check = 0;
        workers_run(check_payloads, batch);
        for (const struct block_stretch *stretch = batch->stretches;
             stretch < batch->stretches + batch->count; stretch++)
            if (!stretch->is_block || !index_block(index, stretch->header.stream, stretch->start))
                note_damage(index, stretch->start, stretch->end);
    }
    return true;
}

bool journal_index_build(struct journal_index *index, struct journal_store store, GError **error)
{
    *index = (struct journal_index){
        .store = store,
        .streams = g_hash_table_new_full(NULL, NULL, NULL, free_stream),
        .damaged_offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
    };
    struct batch *batch = g_new0(struct batch, 1);
    batch->index = index;
    bool built = index_blocks(index, store.size, batch, error);
    g_free(batch);
    return built;
}

void journal_index_clear(struct journal_index *index)
{
    g_array_unref(index->damaged_offsets);
    g_hash_table_unref(index->streams);
}

uint8_t *journal_index_load(const struct journal_index *index, uint64_t offset, size_t *size)
{
    struct block_header header = {0};
    uint8_t *stored = read_header(index, offset, &header) ? read_payload(index, offset, &header) : NULL;
    *size = stored ? ZSTD_getFrameContentSize(stored, header.stored_bytes) : 0;
    uint8_t *bytes = *size <= BLOCK_MAX_BYTES ? g_malloc(*size) : NULL;
    if (!g_private_get(&thread_decompressor))
        g_private_set(&thread_decompressor, ZSTD_createDCtx());
    bool is_whole = bytes && ZSTD_decompressDCtx(g_private_get(&thread_decompressor), bytes, *size, stored,
                                                 header.stored_bytes) == *size;
    g_free(stored);
    if (is_whole)
        return bytes;
    g_free(bytes);
    *size = sizeof header + header.stored_bytes;
    return NULL;
}

uint64_t journal_index_block_end(const struct journal_index *index, uint64_t offset)
{
    struct block_header header;
    return read_header(index, offset, &header) ? offset + sizeof header + header.stored_bytes : offset;
}
