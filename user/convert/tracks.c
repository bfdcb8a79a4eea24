#include "convert/tracks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "base/varint.h"

#define BUFFER_BYTES (4 * MIB)
#define ALL_TRACKS_BYTES (32 * MIB)

enum {
    EVENT_MAX_BYTES = 1 + 3 * VARINT_MAX,
    CHUNK_LEAST_BYTES = 128,
    CHUNK_MOST_BYTES = 64 * 1024,
    HAS_DETAIL = 0x80,
    PREFETCH_BYTES = 128
};

struct chunk {
    uint64_t offset;
    uint32_t size;
    uint32_t next;
};

struct track_store {
    char *folder;
    int file;
    atomic_int error;
    GArray *chunks;
    uint64_t written; /* to the file; the buffer holds what follows */
    _Atomic uint64_t replayed;
    uint64_t in_tracks;
    size_t buffered;
    uint8_t buffer[BUFFER_BYTES];
};

struct track_store *track_store_new(const char *folder)
{
    struct track_store *store = g_new0(struct track_store, 1);
    store->folder = g_strdup(folder);
    store->file = -1;
    store->chunks = g_array_new(FALSE, FALSE, sizeof(struct chunk));
    return store;
}

void track_store_free(struct track_store *store)
{
    io_close(&store->file);
    g_array_unref(store->chunks);
    g_free(store->folder);
    g_free(store);
}

int track_store_error(const struct track_store *store)
{
    return store->error;
}

double track_store_progress(const struct track_store *store)
{
    return (double)store->replayed / (double)MAX(store->written + store->buffered, 1);
}

static void write_buffer(struct track_store *store)
{
    if (store->file < 0 && !store->error) {
        g_autofree char *path = g_build_filename(store->folder, "tracks-XXXXXX", NULL);
        store->file = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
        if (store->file < 0 || unlink(path) != 0)
            store->error = errno;
    }
    if (!store->error && !io_write_at(store->file, store->buffer, store->buffered, store->written))
        store->error = errno;
    store->written += store->buffered;
    store->buffered = 0;
}

static void set_aside(struct track_store *store, struct track *track)
{
    if (track->used == 0)
        return;
    if (store->buffered + track->used > BUFFER_BYTES)
        write_buffer(store);
    g_array_append_val(store->chunks, ((struct chunk){store->written + store->buffered, track->used, 0}));
    memcpy(store->buffer + store->buffered, track->bytes, track->used);
    store->buffered += track->used;
    track->used = 0;
    if (track->last_chunk)
        g_array_index(store->chunks, struct chunk, track->last_chunk - 1).next = store->chunks->len;
    else
        track->first_chunk = store->chunks->len;
    track->last_chunk = store->chunks->len;
}

static void resize(struct track_store *store, struct track *track, uint32_t capacity)
{
    store->in_tracks = store->in_tracks - track->capacity + capacity;
    track->capacity = capacity;
    track->bytes = g_realloc(track->bytes, capacity);
}

void track_add(struct track_store *store, struct track *track, struct track_event event)
{
    if (track->used + EVENT_MAX_BYTES > track->capacity) {
        if (track->capacity == 0 ||
            (track->capacity < CHUNK_MOST_BYTES && store->in_tracks < ALL_TRACKS_BYTES))
            resize(store, track, MAX(2 * track->capacity, CHUNK_LEAST_BYTES));
        else
            set_aside(store, track);
    }
    uint8_t *at = track->bytes + track->used;
    __builtin_prefetch(at + PREFETCH_BYTES, 1);
    *at++ = (uint8_t)(event.kind | (event.detail ? HAS_DETAIL : 0));
    at = varint_put(at, event.time - track->last_time);
    at = varint_put(at, event.subject);
    if (event.detail)
        at = varint_put(at, event.detail);
    track->used = (uint32_t)(at - track->bytes);
    track->last_time = event.time;
}

void track_close(struct track_store *store, struct track *track)
{
    set_aside(store, track);
    resize(store, track, 0);
}

static const uint8_t *load_chunk(struct track_store *store, const struct chunk *chunk, uint8_t *room)
{
    store->replayed += chunk->size;
    if (chunk->offset >= store->written)
        return store->buffer + (chunk->offset - store->written);
    if (io_read_at(store->file, room, chunk->size, chunk->offset))
        return room;
    store->error = errno;
    return NULL;
}

static struct track_event decode_event(const uint8_t **at, const uint8_t *end, uint64_t *time)
{
    uint8_t head = *(*at)++;
    uint64_t step = 0;
    uint64_t subject = 0;
    uint64_t detail = 0;
    varint_get(at, end, &step);
    varint_get(at, end, &subject);
    if (head & HAS_DETAIL)
        varint_get(at, end, &detail);
    return (struct track_event){*time += step, head & ~HAS_DETAIL, (uint32_t)subject, detail};
}

void track_replay(struct track_store *store, const struct track *track, track_visitor visit, void *context)
{
    uint8_t room[CHUNK_MOST_BYTES];
    struct track_event batch[TRACK_BATCH_MAX];
    uint64_t time = 0;
    for (uint32_t number = track->first_chunk; number;) {
        const struct chunk *chunk = &g_array_index(store->chunks, struct chunk, number - 1);
        const uint8_t *at = load_chunk(store, chunk, room);
        if (!at)
            return;
        for (const uint8_t *end = at + chunk->size; at < end;) {
            size_t count = 0;
            while (at < end && count < TRACK_BATCH_MAX)
                batch[count++] = decode_event(&at, end, &time);
            visit(context, batch, count);
        }
        number = chunk->next;
    }
}
