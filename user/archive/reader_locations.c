/* Walks the locations' files, one open at a time, and accounts for those that are damaged. */
#include <inttypes.h>
#include <malloc.h>

#include "archive/reader_events.h"
#include "archive/reader_guard.h"
#include "base/message.h"

struct walk {
    struct reader *reader;
    OTF2_EvtReaderCallbacks *callbacks;
    uint64_t events_read;
    unsigned damaged_count;
    char *first_damage;
};

static void note_damage(struct walk *walk, const char *path, const char *fault)
{
    if (walk->damaged_count++ == 0)
        walk->first_damage = g_strdup_printf("%s %s", path, fault);
}

/* The file is optional. It can map the location's ids to global ones, which libotf2 then applies. */
static bool read_local_definitions(struct walk *walk, const struct trace_location *location)
{
    OTF2_Reader *otf2 = walk->reader->otf2;
    g_autofree char *path = g_strdup_printf("%s/%" PRIu64 ".def", walk->reader->stem, location->id);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    guard_begin(path);
    uint64_t size = 0;
    const char *fault = reader_check_file(path, &size);
    OTF2_DefReader *file = fault ? NULL : OTF2_Reader_GetDefReader(otf2, location->id);
    uint64_t count = 0;
    bool sound =
        file && OTF2_Reader_ReadLocalDefinitions(otf2, file, size, &count) == OTF2_SUCCESS && count < size;
    if (file)
        OTF2_Reader_CloseDefReader(otf2, file);
    if (!sound)
        note_damage(walk, path, fault ? fault : "is cut or damaged");
    return sound;
}

/*
 * libotf2 parses its whole buffer even when the file did not fill it. Have malloc zero the buffer, or a
 * cut file would go on with the events of the location before it.
 */
static OTF2_EvtReader *open_events(OTF2_Reader *otf2, OTF2_LocationRef id)
{
    mallopt(M_PERTURB, 0xff);
    OTF2_EvtReader *file = OTF2_Reader_GetEvtReader(otf2, id);
    mallopt(M_PERTURB, 0);
    return file;
}

static bool read_events(struct walk *walk, struct stream *stream, uint64_t file_size)
{
    OTF2_Reader *otf2 = walk->reader->otf2;
    OTF2_EvtReader *file = open_events(otf2, stream->location->id);
    if (!file)
        return false;
    OTF2_Reader_RegisterEvtCallbacks(otf2, file, walk->callbacks, stream);

    /* At the end of a cut file libotf2 starts over on an earlier chunk, so the count must end the loop. */
    uint64_t expected = stream->location->event_count;
    uint64_t limit = MIN(expected, file_size) + 1;
    uint64_t total = 0;
    OTF2_ErrorCode status = OTF2_SUCCESS;
    for (bool more = true; more;) {
        uint64_t wanted = MIN(GUARD_BATCH, limit - total);
        uint64_t count = 0;
        guard_renew();
        status = OTF2_Reader_ReadLocalEvents(otf2, file, wanted, &count);
        total += count;
        more = status == OTF2_SUCCESS && count == wanted && total < limit;
    }
    OTF2_Reader_CloseEvtReader(otf2, file);
    walk->events_read += total;
    return status == OTF2_SUCCESS && total == expected;
}

static void visit_location(struct walk *walk, struct stream *stream)
{
    const struct trace_location *location = stream->location;
    if (location->event_count == 0 || !read_local_definitions(walk, location))
        return;
    g_autofree char *path = g_strdup_printf("%s/%" PRIu64 ".evt", walk->reader->stem, location->id);
    uint64_t size = 0;
    const char *fault = reader_check_file(path, &size);
    if (fault) {
        note_damage(walk, path, fault);
        return;
    }
    guard_begin(path);
    if (stream->visitor->location_begin)
        stream->visitor->location_begin(stream->self, location);
    if (!read_events(walk, stream, size))
        note_damage(walk, path, "is cut or damaged");
    stream_finish(stream);
}

static bool open_files(struct reader *reader)
{
    for (guint i = 0; i < reader->trace.locations->len; i++) {
        const struct trace_location *location = reader->trace.locations->pdata[i];
        guard_renew();
        OTF2_Reader_SelectLocation(reader->otf2, location->id);
    }
    return OTF2_Reader_OpenDefFiles(reader->otf2) == OTF2_SUCCESS &&
           OTF2_Reader_OpenEvtFiles(reader->otf2) == OTF2_SUCCESS;
}

bool reader_visit(struct reader *reader, const struct trace_visitor *visitor, void *self, GError **error)
{
    const GPtrArray *locations = reader->trace.locations;
    struct walk walk = {.reader = reader, .callbacks = stream_new_callbacks()};
    guard_begin(reader->stem);
    if (open_files(reader)) {
        for (guint i = 0; i < locations->len; i++) {
            struct stream stream = {
                .reader = reader, .visitor = visitor, .self = self, .location = locations->pdata[i]};
            visit_location(&walk, &stream);
        }
    } else {
        note_damage(&walk, reader->stem, "cannot be opened");
    }
    guard_end();
    OTF2_EvtReaderCallbacks_Delete(walk.callbacks);

    g_autofree char *first_damage = walk.first_damage;
    if (first_damage && walk.events_read == 0)
        return fail(
            error,
            "cannot read any event: %s.\nCopy the whole archive again from its source, or record again.",
            first_damage);
    if (first_damage)
        message_warning("this result is partial: %u of %u locations could not be read to their end.\n%s%s.",
                        walk.damaged_count, locations->len, walk.damaged_count > 1 ? "The first: " : "",
                        first_damage);
    return true;
}
