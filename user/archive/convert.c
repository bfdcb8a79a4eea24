#include "archive/convert.h"

#include "archive/replayer.h"
#include "archive/write.h"
#include "base/date.h"
#include "base/message.h"

enum {
    ENTRIES_PER_STATUS = 1 << 18
};

static void show_progress(struct conversion *conversion, const char *step)
{
    if (conversion->entries_read++ % ENTRIES_PER_STATUS == 0)
        message_status("converting: %s, %.0f%%", step, 100 * journal_reader_progress(conversion->reader));
}

static bool survey_entry(void *context, const struct journal_entry *entry)
{
    struct conversion *conversion = context;
    show_progress(conversion, "reading symbols");
    session_read(&conversion->session, entry);
    frames_read(conversion->frames, entry);
    if (entry->kind == ENTRY_PROGRESS)
        conversion->written_until = MAX(conversion->written_until, entry->time);
    if (entry->stream == STREAM_SESSION)
        replayers_read(&conversion->timeline, entry);
    return true;
}

static bool replay_entry(void *context, const struct journal_entry *entry)
{
    struct conversion *conversion = context;
    show_progress(conversion, "ordering events");
    if (!conversion->is_snapshot || entry->time <= conversion->written_until)
        timeline_read(&conversion->timeline, entry);
    return track_store_error(conversion->store) == 0;
}

static bool check_store(const struct conversion *conversion, GError **error)
{
    int failure = track_store_error(conversion->store);
    return !failure || fail(error, "%s.", g_strerror(failure));
}

/* Past the last checkpoint, some streams have been written and others not. */
static bool end_at_checkpoint(struct conversion *conversion, GError **error)
{
    struct session *session = &conversion->session;
    if (conversion->written_until <= session->start || conversion->written_until >= session->end)
        return fail(error, "nothing has been written yet.\nTry again in a second, or after --delay. Under "
                           "--in-memory, wait for the end.");
    session->finished = true;
    session->end = conversion->written_until;
    g_autofree char *date = date_local((int64_t)(session->end + session->realtime_offset));
    g_autofree char *notice =
        g_strdup_printf("the recording goes on; this snapshot reaches up to %.3f s, at %s.",
                        (double)(session->end - MAX(session->start, session->cut_at)) / 1e9, date);
    session_add_notice(session, notice);
    return true;
}

static bool read_journal(struct conversion *conversion, struct journal_reader *reader,
                         const char *scratch_folder, bool may_go_on, GError **error)
{
    *conversion = (struct conversion){.reader = reader, .store = track_store_new(scratch_folder)};
    struct session *session = &conversion->session;
    session_init(session);
    catalog_init(&conversion->catalog);
    conversion->frames = frames_new(&conversion->catalog);
    timeline_init(&conversion->timeline, session, &conversion->catalog, conversion->frames,
                  conversion->store);
    if (!conversion->reader)
        return false;
    const unsigned definitions = STREAMS_OF(STREAM_SESSION) | STREAMS_OF(STREAM_SYMBOLS);
    journal_reader_merge(conversion->reader, definitions, survey_entry, conversion);
    conversion->is_snapshot = may_go_on && !session->finished;
    if (conversion->is_snapshot && !end_at_checkpoint(conversion, error))
        return false;
    if (!session->host || session->cpus->len == 0)
        return fail(error, "its start is missing or damaged, or it is no journal.\nNothing can be recovered "
                           "from it; record again.");

    session_settle(session, conversion->reader);
    journal_reader_digest_samples(conversion->reader, stack_tree_digest, &conversion->timeline.stacks);
    timeline_begin(&conversion->timeline);
    FOR_REPLAYERS_WITH (preview, active, &conversion->timeline)
        active->replayer->preview(active->state, conversion->reader);
    journal_reader_merge(conversion->reader, (STREAMS_OF(STREAM_CLASSES) - 1) & ~definitions, replay_entry,
                         conversion);
    session_close(session, conversion->reader, conversion->timeline.now);
    timeline_close(&conversion->timeline);
    nesting_number_frames(&conversion->timeline.nesting, conversion->frames);
    frames_name(conversion->frames, session->dwarf,
                !session->finished || conversion->is_snapshot || session->damaged_bytes > 0 ||
                    session->symbols_cut);
    stack_tree_resolve(&conversion->timeline.stacks);
    nesting_resolve(&conversion->timeline.nesting, &conversion->catalog, &conversion->timeline.stacks,
                    conversion->timeline.outcomes);
    g_clear_pointer(&conversion->frames, frames_free);
    catalog_close_contexts(&conversion->catalog);
    return true;
}

bool conversion_read(struct conversion *conversion, int journal, const char *scratch_folder, GError **error)
{
    return read_journal(conversion, journal_reader_new(journal, error), scratch_folder, false, error);
}

bool conversion_read_from(struct conversion *conversion, struct journal_reader *reader,
                          const char *scratch_folder, GError **error)
{
    return read_journal(conversion, reader, scratch_folder, false, error);
}

bool conversion_read_so_far(struct conversion *conversion, int journal, const char *scratch_folder,
                            GError **error)
{
    return read_journal(conversion, journal_reader_new(journal, error), scratch_folder, true, error);
}

bool conversion_write(struct conversion *conversion, const char *folder, GError **error)
{
    return check_store(conversion, error) && write_archive(folder, &conversion->timeline, error) &&
           check_store(conversion, error);
}

void conversion_clear(struct conversion *conversion)
{
    if (!conversion->store)
        return;
    timeline_clear(&conversion->timeline);
    g_clear_pointer(&conversion->frames, frames_free);
    catalog_clear(&conversion->catalog);
    session_clear(&conversion->session);
    g_clear_pointer(&conversion->store, track_store_free);
    g_clear_pointer(&conversion->reader, journal_reader_free);
}
