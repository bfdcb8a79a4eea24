#include "journal/reader.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/prefetch.h"
#include "base/tournament.h"
#include "base/workers.h"
#include "journal/codec.h"
#include "journal/index.h"

/* Too many streams are read at once for the processor to see that each is read in order. */
enum {
    PREFETCH_BYTES = 128
};

struct journal_reader {
    struct journal_index index;
    _Atomic uint64_t undecodable_bytes;
    uint64_t blocks_to_merge;
    uint64_t blocks_merged;
    block_digest digest;
    void *digest_context;
    GAsyncQueue *wanted; /* cursors whose next block nobody has begun to load */
    GThreadPool *loaders;
    uint64_t fields[ENTRY_FIELDS_MAX];
};

struct block {
    uint64_t offset;
    uint8_t *bytes;
    size_t size;
};

/* A place in one stream, whose next block is being loaded meanwhile. */
struct cursor {
    struct entry_decoder decoder;
    uint32_t id;
    guint blocks_requested;
    struct block block;
    const GArray *block_offsets;
    bool loading;
    struct block next;
    sem_t loaded;
};

struct journal_reader *journal_reader_new(int file, GError **error)
{
    struct stat status = {0};
    fstat(file, &status);
    return journal_reader_new_in((struct journal_store){file, NULL, (uint64_t)status.st_size}, error);
}

struct journal_reader *journal_reader_new_in(struct journal_store store, GError **error)
{
    struct journal_reader *reader = g_new0(struct journal_reader, 1);
    if (!journal_index_build(&reader->index, store, error))
        g_clear_pointer(&reader, journal_reader_free);
    return reader;
}

void journal_reader_free(struct journal_reader *reader)
{
    journal_index_clear(&reader->index);
    g_free(reader);
}

uint64_t journal_reader_damaged_bytes(const struct journal_reader *reader)
{
    return reader->index.damaged_bytes + reader->undecodable_bytes;
}

const GArray *journal_reader_damaged_offsets(const struct journal_reader *reader)
{
    return reader->index.damaged_offsets;
}

double journal_reader_progress(const struct journal_reader *reader)
{
    return (double)reader->blocks_merged / (double)MAX(reader->blocks_to_merge, 1);
}

void journal_reader_digest_samples(struct journal_reader *reader, block_digest digest, void *context)
{
    reader->digest = digest;
    reader->digest_context = context;
}

static void abandon_block(struct journal_reader *reader, struct entry_decoder *decoder)
{
    reader->undecodable_bytes += (uint64_t)(decoder->end - decoder->at) + 1;
    decoder->at = decoder->end;
}

static void digest_block(struct journal_reader *reader, struct block *block)
{
    struct journal_entry *entries = g_new(struct journal_entry, block->size / ENTRY_HEAD_VARINTS + 1);
    uint64_t *all_fields = g_new(uint64_t, block->size);
    struct entry_decoder decoder = {.at = block->bytes, .end = block->bytes + block->size};
    size_t count = 0;
    for (uint64_t *fields = all_fields; decoder.at < decoder.end;) {
        if (!entry_decode_head(&decoder) || !entry_decode_rest(&decoder, fields, &entries[count]))
            abandon_block(reader, &decoder);
        else if (entries[count].kind == ENTRY_SAMPLE)
            fields += entries[count++].field_count;
    }
    reader->digest(reader->digest_context, entries, count);

    size_t most = 1;
    for (size_t i = 0; i < count; i++) {
        entries[i].texts[0] = entries[i].texts[1] = NULL;
        most += entry_most_bytes(&entries[i]);
    }
    uint8_t *bytes = g_malloc(most);
    uint8_t *at = bytes;
    for (size_t i = 0; i < count; i++)
        at = entry_encode(at, &entries[i], i ? entries[i - 1].time : 0);
    g_free(block->bytes);
    block->size = (size_t)(at - bytes);
    block->bytes = g_realloc(bytes, block->size + 1);
    g_free(all_fields);
    g_free(entries);
}

/* False when none is wanted. */
static bool load_wanted_block(struct journal_reader *reader)
{
    struct cursor *cursor = g_async_queue_try_pop(reader->wanted);
    if (!cursor)
        return false;
    struct block *block = &cursor->next;
    block->bytes = journal_index_load(&reader->index, block->offset, &block->size);
    if (!block->bytes)
        reader->undecodable_bytes += block->size;
    else if (reader->digest && cursor->id >> STREAM_CPU_BITS == STREAM_SAMPLES)
        digest_block(reader, block);
    sem_post(&cursor->loaded);
    return true;
}

static void run_loader(void *reader, G_GNUC_UNUSED void *context)
{
    load_wanted_block(reader);
}

static void request_block(struct journal_reader *reader, struct cursor *cursor)
{
    cursor->loading = cursor->blocks_requested < cursor->block_offsets->len;
    cursor->next = (struct block){0};
    if (!cursor->loading)
        return;
    cursor->next.offset = g_array_index(cursor->block_offsets, uint64_t, cursor->blocks_requested++);
    g_async_queue_push(reader->wanted, cursor);
    g_thread_pool_push(reader->loaders, reader, NULL);
}

/* The merge has a CPU to itself, and lends it to the loaders in place of waiting. */
static void await_block(struct journal_reader *reader, struct cursor *cursor)
{
    while (sem_trywait(&cursor->loaded) != 0)
        if (!load_wanted_block(reader) && sem_wait(&cursor->loaded) == 0)
            return;
}

static void enter_next_block(struct journal_reader *reader, struct cursor *cursor)
{
    await_block(reader, cursor);
    g_free(cursor->block.bytes);
    cursor->block = cursor->next;
    uint8_t *bytes = cursor->block.bytes;
    cursor->decoder = (struct entry_decoder){.at = bytes, .end = bytes ? bytes + cursor->block.size : NULL};
    reader->blocks_merged++;
    request_block(reader, cursor);
}

static uint64_t next_time(struct journal_reader *reader, struct cursor *cursor)
{
    for (struct entry_decoder *decoder = &cursor->decoder;; abandon_block(reader, decoder)) {
        while (decoder->at == decoder->end) {
            if (!cursor->loading)
                return TOURNAMENT_OUT;
            enter_next_block(reader, cursor);
        }
        prefetch(decoder->at + PREFETCH_BYTES);
        if (entry_decode_head(decoder))
            return MIN(decoder->time, TOURNAMENT_OUT - 1);
    }
}

/* By id, so that on a tie a thread is introduced before it acts. */
static int compare_cursors(const void *one, const void *other)
{
    return ((const struct cursor *)one)->id < ((const struct cursor *)other)->id ? -1 : 1;
}

static GArray *open_cursors(struct journal_reader *reader, unsigned classes)
{
    GArray *cursors = g_array_new(FALSE, FALSE, sizeof(struct cursor));
    reader->blocks_to_merge = reader->blocks_merged = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, reader->index.streams);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct indexed_stream *stream = value;
        uint32_t class = stream->id >> STREAM_CPU_BITS;
        if (class < sizeof classes * CHAR_BIT && (classes & STREAMS_OF(class))) {
            reader->blocks_to_merge += stream->block_offsets->len;
            g_array_append_val(cursors,
                               ((struct cursor){.id = stream->id, .block_offsets = stream->block_offsets}));
        }
    }
    g_array_sort(cursors, compare_cursors);
    reader->wanted = g_async_queue_new();
    reader->loaders = g_thread_pool_new(run_loader, NULL, (int)MAX(workers_count() - 1, 1), TRUE, NULL);
    for (guint i = 0; i < cursors->len; i++) {
        sem_init(&g_array_index(cursors, struct cursor, i).loaded, 0, 0);
        request_block(reader, &g_array_index(cursors, struct cursor, i));
    }
    return cursors;
}

static void close_cursors(struct journal_reader *reader, GArray *cursors)
{
    g_thread_pool_free(g_steal_pointer(&reader->loaders), FALSE, TRUE);
    g_clear_pointer(&reader->wanted, g_async_queue_unref);
    for (guint i = 0; i < cursors->len; i++) {
        struct cursor *cursor = &g_array_index(cursors, struct cursor, i);
        g_free(cursor->block.bytes);
        g_free(cursor->next.bytes);
        sem_destroy(&cursor->loaded);
    }
    g_array_unref(cursors);
}

bool journal_reader_merge(struct journal_reader *reader, unsigned classes, entry_visitor visit, void *context)
{
    GArray *cursors = open_cursors(reader, classes);
    struct tournament earliest;
    tournament_init(&earliest, cursors->len);
    for (guint i = 0; i < cursors->len; i++)
        tournament_set(&earliest, i, next_time(reader, &g_array_index(cursors, struct cursor, i)));

    bool wanted = true;
    for (struct contestant next; wanted && (next = tournament_winner(&earliest)).key != TOURNAMENT_OUT;) {
        struct cursor *cursor = &g_array_index(cursors, struct cursor, next.index);
        struct journal_entry entry;
        if (!entry_decode_rest(&cursor->decoder, reader->fields, &entry)) {
            abandon_block(reader, &cursor->decoder);
        } else if (entry.kind < ENTRY_KINDS) {
            entry.offset = cursor->block.offset;
            entry.stream = cursor->id >> STREAM_CPU_BITS;
            entry.cpu = cursor->id & ((1U << STREAM_CPU_BITS) - 1);
            wanted = visit(context, &entry);
        }
        tournament_set(&earliest, next.index, next_time(reader, cursor));
    }
    tournament_clear(&earliest);
    close_cursors(reader, cursors);
    return wanted;
}

void journal_reader_preview(struct journal_reader *reader, unsigned classes, entry_visitor visit,
                            void *context)
{
    uint64_t counted = reader->undecodable_bytes;
    journal_reader_merge(reader, classes, visit, context);
    reader->undecodable_bytes = counted;
}

void journal_reader_rewind(struct journal_reader *reader)
{
    reader->undecodable_bytes = 0;
    reader->digest = NULL;
}

uint64_t journal_reader_copy(struct journal_reader *reader, enum stream_class class, struct journal *out)
{
    uint64_t bytes = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, reader->index.streams);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct indexed_stream *stream = value;
        for (guint i = 0; stream->id >> STREAM_CPU_BITS == class && i < stream->block_offsets->len; i++) {
            uint64_t start = g_array_index(stream->block_offsets, uint64_t, i);
            uint64_t end = journal_index_block_end(&reader->index, start);
            if (out)
                journal_append_from(out, &reader->index.store, start, end);
            bytes += end - start;
        }
    }
    return bytes;
}
