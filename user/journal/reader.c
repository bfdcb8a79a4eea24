#include "journal/reader.h"

#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/tournament.h"
#include "base/varint.h"
#include "journal/block.h"

enum {
    SEARCH_BYTES = 4096,
    STREAMS_MAX = 65536
};

#define STORED_MAX_BYTES ZSTD_COMPRESSBOUND(BLOCK_MAX_BYTES)

struct stream {
    uint32_t id;
    GArray *block_offsets;
};

struct journal_reader {
    int file;
    GHashTable *streams;
    uint64_t damaged_bytes;
    GArray *damaged_offsets;
    uint64_t blocks_to_merge;
    uint64_t blocks_merged;
    ZSTD_DCtx *decompressor;
    uint8_t stored[STORED_MAX_BYTES];
    uint64_t fields[ENTRY_FIELDS_MAX];
};

/* A place in one stream. The next entry is decoded as far as its time. */
struct cursor {
    const struct stream *stream;
    guint next_block;
    uint8_t *bytes;
    const uint8_t *at;
    const uint8_t *end;
    uint64_t head;
    uint64_t field_count;
    uint64_t time;
};

static void free_stream(void *pointer)
{
    struct stream *stream = pointer;
    g_array_unref(stream->block_offsets);
    g_free(stream);
}

static bool read_header(const struct journal_reader *reader, uint64_t offset, struct block_header *header)
{
    return io_read_at(reader->file, header, sizeof *header, offset) &&
           memcmp(header->magic, BLOCK_MAGIC, sizeof header->magic) == 0 &&
           header->header_checksum == block_header_checksum(header) &&
           header->stored_bytes <= STORED_MAX_BYTES;
}

static bool read_payload(struct journal_reader *reader, uint64_t offset, const struct block_header *header)
{
    return io_read_at(reader->file, reader->stored, header->stored_bytes, offset + sizeof *header) &&
           header->payload_checksum == block_checksum(reader->stored, header->stored_bytes);
}

static uint64_t find_magic(const struct journal_reader *reader, uint64_t offset, uint64_t size)
{
    const size_t magic_bytes = strlen(BLOCK_MAGIC);
    char bytes[SEARCH_BYTES];
    for (; offset + magic_bytes <= size; offset += SEARCH_BYTES - magic_bytes) {
        size_t length = MIN(SEARCH_BYTES, size - offset);
        const char *found = io_read_at(reader->file, bytes, length, offset)
                                ? memmem(bytes, length, BLOCK_MAGIC, magic_bytes)
                                : NULL;
        if (found)
            return offset + (uint64_t)(found - bytes);
    }
    return size;
}

static bool index_block(struct journal_reader *reader, uint32_t id, uint64_t offset)
{
    struct stream *stream = g_hash_table_lookup(reader->streams, GUINT_TO_POINTER(id));
    if (!stream) {
        if (g_hash_table_size(reader->streams) == STREAMS_MAX)
            return false;
        stream = g_new(struct stream, 1);
        *stream = (struct stream){id, g_array_new(FALSE, FALSE, sizeof(uint64_t))};
        g_hash_table_insert(reader->streams, GUINT_TO_POINTER(id), stream);
    }
    g_array_append_val(stream->block_offsets, offset);
    return true;
}

static void note_damage(struct journal_reader *reader, uint64_t start, uint64_t end)
{
    reader->damaged_bytes += end - start;
    g_array_append_val(reader->damaged_offsets, start);
}

static bool index_blocks(struct journal_reader *reader, uint64_t size, GError **error)
{
    struct block_header header;
    for (uint64_t offset = 0; offset + sizeof header <= size;) {
        uint64_t next = 0;
        if (read_header(reader, offset, &header)) {
            if (header.version > JOURNAL_VERSION)
                return fail(error,
                            "it has format %u, and this program reads up to %d.\nUse a newer " PROGRAM_NAME
                            ".",
                            header.version, JOURNAL_VERSION);
            next = offset + sizeof header + header.stored_bytes;
            if (next <= size &&
                !(read_payload(reader, offset, &header) && index_block(reader, header.stream, offset)))
                note_damage(reader, offset, next);
        } else {
            next = find_magic(reader, offset + 1, size);
            note_damage(reader, offset, next);
        }
        offset = next;
    }
    return true;
}

struct journal_reader *journal_reader_new(int file, GError **error)
{
    struct journal_reader *reader = g_new0(struct journal_reader, 1);
    reader->file = file;
    reader->streams = g_hash_table_new_full(NULL, NULL, NULL, free_stream);
    reader->damaged_offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    reader->decompressor = ZSTD_createDCtx();
    struct stat status = {0};
    fstat(file, &status);
    if (index_blocks(reader, (uint64_t)status.st_size, error))
        return reader;
    journal_reader_free(reader);
    return NULL;
}

void journal_reader_free(struct journal_reader *reader)
{
    ZSTD_freeDCtx(reader->decompressor);
    g_array_unref(reader->damaged_offsets);
    g_hash_table_unref(reader->streams);
    g_free(reader);
}

uint64_t journal_reader_damaged_bytes(const struct journal_reader *reader)
{
    return reader->damaged_bytes;
}

const GArray *journal_reader_damaged_offsets(const struct journal_reader *reader)
{
    return reader->damaged_offsets;
}

double journal_reader_progress(const struct journal_reader *reader)
{
    return (double)reader->blocks_merged / (double)MAX(reader->blocks_to_merge, 1);
}

static void load_block(struct journal_reader *reader, struct cursor *cursor)
{
    uint64_t offset = g_array_index(cursor->stream->block_offsets, uint64_t, cursor->next_block++);
    reader->blocks_merged++;
    cursor->at = cursor->end = NULL;
    cursor->time = 0;
    struct block_header header = {0};
    if (read_header(reader, offset, &header) && read_payload(reader, offset, &header)) {
        size_t size = ZSTD_getFrameContentSize(reader->stored, header.stored_bytes);
        if (size > 0 && size <= BLOCK_MAX_BYTES) {
            cursor->bytes = g_realloc(cursor->bytes, size);
            if (ZSTD_decompressDCtx(reader->decompressor, cursor->bytes, size, reader->stored,
                                    header.stored_bytes) == size) {
                cursor->at = cursor->bytes;
                cursor->end = cursor->bytes + size;
                return;
            }
        }
    }
    reader->damaged_bytes += sizeof header + header.stored_bytes;
}

static void abandon_block(struct journal_reader *reader, struct cursor *cursor)
{
    reader->damaged_bytes += (uint64_t)(cursor->end - cursor->at) + 1;
    cursor->at = cursor->end;
}

/* False at the end of the stream. */
static bool decode_head(struct journal_reader *reader, struct cursor *cursor)
{
    for (;;) {
        while (cursor->at == cursor->end) {
            if (cursor->next_block == cursor->stream->block_offsets->len)
                return false;
            load_block(reader, cursor);
        }
        uint64_t step = 0;
        if (varint_get(&cursor->at, cursor->end, &cursor->head) &&
            varint_get(&cursor->at, cursor->end, &cursor->field_count) &&
            varint_get(&cursor->at, cursor->end, &step)) {
            cursor->time += zigzag_decode(step);
            return true;
        }
        abandon_block(reader, cursor);
    }
}

static bool decode_rest(struct journal_reader *reader, struct cursor *cursor, struct journal_entry *entry)
{
    uint64_t text_count = cursor->head & ((1U << TEXT_COUNT_BITS) - 1);
    if (cursor->field_count > ENTRY_FIELDS_MAX || text_count > ENTRY_TEXTS_MAX)
        return false;
    *entry = (struct journal_entry){
        .kind = (uint32_t)MIN(cursor->head >> TEXT_COUNT_BITS, ENTRY_KINDS),
        .field_count = (uint32_t)cursor->field_count,
        .time = cursor->time,
        .fields = reader->fields,
        .texts = {"", ""},
        .offset = g_array_index(cursor->stream->block_offsets, uint64_t, cursor->next_block - 1),
        .cpu = cursor->stream->id & ((1U << STREAM_CPU_BITS) - 1),
    };
    /* In locals, because the compiler must assume that each field overwrites the cursor. */
    const uint8_t *at = cursor->at;
    const uint8_t *end = cursor->end;
    for (uint64_t *field = reader->fields, *last = field + cursor->field_count; field < last; field++)
        if (!varint_get(&at, end, field))
            return false;
    cursor->at = at;
    for (size_t i = 0; i < text_count; i++) {
        const uint8_t *zero = memchr(cursor->at, 0, (size_t)(cursor->end - cursor->at));
        if (!zero)
            return false;
        entry->texts[i] = (const char *)cursor->at;
        cursor->at = zero + 1;
    }
    return true;
}

/* By id, so that on a tie a thread is introduced before it acts. */
static int compare_cursors(const void *one, const void *other)
{
    return ((const struct cursor *)one)->stream->id < ((const struct cursor *)other)->stream->id ? -1 : 1;
}

static GArray *open_cursors(struct journal_reader *reader, unsigned classes)
{
    GArray *cursors = g_array_new(FALSE, FALSE, sizeof(struct cursor));
    reader->blocks_to_merge = reader->blocks_merged = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, reader->streams);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct cursor cursor = {.stream = value};
        uint32_t class = cursor.stream->id >> STREAM_CPU_BITS;
        if (class < sizeof classes * CHAR_BIT && (classes & STREAMS_OF(class))) {
            reader->blocks_to_merge += cursor.stream->block_offsets->len;
            g_array_append_val(cursors, cursor);
        }
    }
    g_array_sort(cursors, compare_cursors);
    return cursors;
}

static uint64_t next_time(struct journal_reader *reader, struct cursor *cursor)
{
    return decode_head(reader, cursor) ? MIN(cursor->time, TOURNAMENT_OUT - 1) : TOURNAMENT_OUT;
}

bool journal_reader_merge(struct journal_reader *reader, unsigned classes, entry_visitor visit, void *context)
{
    g_autoptr(GArray) cursors = open_cursors(reader, classes);
    struct tournament earliest;
    tournament_init(&earliest, cursors->len);
    for (guint i = 0; i < cursors->len; i++)
        tournament_set(&earliest, i, next_time(reader, &g_array_index(cursors, struct cursor, i)));

    bool wanted = true;
    for (struct contestant next; wanted && (next = tournament_winner(&earliest)).key != TOURNAMENT_OUT;) {
        struct cursor *cursor = &g_array_index(cursors, struct cursor, next.index);
        struct journal_entry entry;
        if (!decode_rest(reader, cursor, &entry))
            abandon_block(reader, cursor);
        else if (entry.kind < ENTRY_KINDS)
            wanted = visit(context, &entry);
        tournament_set(&earliest, next.index, next_time(reader, cursor));
    }
    for (guint i = 0; i < cursors->len; i++)
        g_free(g_array_index(cursors, struct cursor, i).bytes);
    tournament_clear(&earliest);
    return wanted;
}
