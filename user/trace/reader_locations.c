/* Walks the locations' files, one open at a time, and accounts for those that are damaged. */
#include <inttypes.h>
#include <malloc.h>

#include "base/message.h"
#include "trace/reader_guard.h"
#include "trace/reader_lo2s.h"

struct location_walk {
    struct reader *reader;
    OTF2_EvtReaderCallbacks *callbacks;
    uint64_t events_read;
    unsigned damaged_count;
    char *first_damage;
};

static void note_damage(struct location_walk *walk, const char *path, const char *fault)
{
    if (walk->damaged_count++ == 0)
        walk->first_damage = g_strdup_printf("%s %s", path, fault);
}

/* The file is optional. It can map the location's ids to global ones, which libotf2 then applies. */
static bool read_local_definitions(struct location_walk *walk, const struct trace_location *location)
{
    OTF2_Reader *otf2 = walk->reader->otf2;
    bool *known = &walk->reader->knows_local_ids[location->index];
    if (*known)
        return true;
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
    *known = sound;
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

static bool read_events(struct location_walk *walk, struct stream *stream, uint64_t file_size)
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

static void visit_location(struct location_walk *walk, struct stream *stream)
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
    if (stream->wanted->location_begin)
        stream->wanted->location_begin(stream->self, location);
    if (walk->reader->lo2s)
        lo2s_begin_location(stream);
    if (!read_events(walk, stream, size))
        note_damage(walk, path, "is cut or damaged");
    stream_finish(stream);
    if (stream->wanted->location_end)
        stream->wanted->location_end(stream->self, location);
}

static bool open_files(struct reader *reader)
{
    if (reader->knows_local_ids)
        return true;
    reader->knows_local_ids = g_new0(bool, reader->trace.locations->len + 1);
    for (guint i = 0; i < reader->trace.locations->len; i++) {
        const struct trace_location *location = reader->trace.locations->pdata[i];
        guard_renew();
        /* libotf2 takes quadratic time, and a node of a large job lists every rank, most of them empty. */
        if (location->event_count)
            OTF2_Reader_SelectLocation(reader->otf2, location->id);
    }
    return OTF2_Reader_OpenDefFiles(reader->otf2) == OTF2_SUCCESS &&
           OTF2_Reader_OpenEvtFiles(reader->otf2) == OTF2_SUCCESS;
}

void reader_select(struct reader *reader, const struct trace_selection *selection)
{
    reader->selection = selection;
    g_clear_pointer(&reader->selected_hosts, g_hash_table_unref);
    if (!selection || !selection->lists[SELECT_RANK])
        return;
    reader->selected_hosts = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < reader->trace.locations->len; i++) {
        const struct trace_location *location = reader->trace.locations->pdata[i];
        if (trace_selection_matches(selection, SELECT_RANK, location->rank, NULL))
            g_hash_table_add(reader->selected_hosts, (char *)location->host);
    }
}

const struct trace_selection *reader_selection(const struct reader *reader)
{
    return reader->selection;
}

bool reader_selects_host(const struct reader *reader, const char *host)
{
    return (!reader->only_host || reader->only_host == host) &&
           (!reader->selected_hosts || g_hash_table_contains(reader->selected_hosts, host)) &&
           trace_selection_matches(reader->selection, SELECT_HOST, TRACE_ABSENT, host);
}

bool reader_selects_location(const struct reader *reader, const struct trace_location *location)
{
    return reader_selects_host(reader, location->host) &&
           (!location->holds_threads ||
            trace_selection_matches(reader->selection, SELECT_RANK, location->rank, NULL));
}

void reader_keep_to_host(struct reader *reader, const char *host)
{
    reader->only_host = host;
}

bool reader_missed_selection(const struct reader *reader)
{
    return reader->sought_threads && !reader->found_thread;
}

/* What gets the events of a location that belong to no selected thread. */
static struct trace_visitor visitor_between_threads(const struct reader *reader,
                                                    const struct trace_location *location,
                                                    struct trace_visitor wanted)
{
    const struct trace_selection *selection = reader->selection;
    if (!trace_selection_picks_threads(selection))
        return wanted;
    if (!location->holds_threads) {
        wanted.sample = NULL;
        wanted.thread_begin = NULL;
        wanted.thread_end = NULL;
        return wanted;
    }
    return selection->lists[SELECT_PROCESS] || selection->lists[SELECT_THREAD] ? (struct trace_visitor){0}
                                                                               : wanted;
}

bool reader_visit(struct reader *reader, const struct trace_visitor *visitor, void *self, GError **error)
{
    const GPtrArray *locations = reader->trace.locations;
    struct location_walk walk = {.reader = reader, .callbacks = stream_new_callbacks()};
    g_autoptr(GHashTable) selected_pids =
        trace_selection_picks_threads(reader->selection)
            ? g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)
            : NULL;
    reader->sought_threads |= selected_pids != NULL;
    if (reader->lo2s)
        lo2s_begin_visit(reader->lo2s);
    guard_begin(reader->stem);
    if (open_files(reader)) {
        for (guint i = 0; i < locations->len; i++) {
            const struct trace_location *location = locations->pdata[i];
            if (!reader_selects_location(reader, location))
                continue;
            const struct trace_visitor between = visitor_between_threads(reader, location, *visitor);
            struct stream stream = {.reader = reader,
                                    .visitor = &between,
                                    .wanted = visitor,
                                    .between_threads = &between,
                                    .self = self,
                                    .location = location,
                                    .selected_pids = selected_pids};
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
    if (first_damage && !reader->warned_of_damage)
        reader_warn(
            reader, "this result is partial: %u of %u locations could not be read to their end.\n%s%s.",
            walk.damaged_count, locations->len, walk.damaged_count > 1 ? "The first: " : "", first_damage);
    reader->warned_of_damage |= first_damage != NULL;
    return true;
}
