#include "convert/convert.h"

#include "base/date.h"
#include "base/message.h"
#include "convert/replayer.h"
#include "convert/write.h"

#define DEFINITIONS (STREAMS_OF(STREAM_SESSION) | STREAMS_OF(STREAM_SYMBOLS))

enum {
    ENTRIES_PER_STATUS = 1 << 18
};

static void show_progress(struct conversion *conversion, const char *step)
{
    if (conversion->entries_read++ % ENTRIES_PER_STATUS == 0)
        message_status("converting: %s, %.0f%%", step, 100 * journal_reader_progress(conversion->reader));
}

static bool scan_entry(void *context, const struct journal_entry *entry)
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

/* Then the replay is given up, for one that folds recursion. */
static bool has_too_many_stacks(const struct timeline *timeline)
{
    const struct nesting *nesting = &timeline->nesting;
    return timeline->stacks.is_limited &&
           (timeline->stacks.is_over_limit || nesting->callers->len > contexts_allowed(nesting->stack_count));
}

/* The same once frames have names, when each inlined function counts too. */
static bool has_too_many_contexts(const struct conversion *conversion)
{
    const struct stack_tree *stacks = &conversion->timeline.stacks;
    const struct nesting *nesting = &conversion->timeline.nesting;
    return stacks->is_limited &&
           (stack_tree_count_contexts(stacks) > contexts_allowed(stacks->stack_count) ||
            nesting_count_contexts(nesting, conversion->frames) > contexts_allowed(nesting->stack_count));
}

static bool replay_entry(void *context, const struct journal_entry *entry)
{
    struct conversion *conversion = context;
    show_progress(conversion, "ordering events");
    if (!conversion->is_snapshot || entry->time <= conversion->written_until)
        timeline_read(&conversion->timeline, entry);
    return track_store_error(conversion->store) == 0 && !has_too_many_stacks(&conversion->timeline);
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

static bool read_definitions(struct conversion *conversion, struct journal_reader *reader,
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
    journal_reader_merge(conversion->reader, DEFINITIONS, scan_entry, conversion);
    conversion->is_snapshot = may_go_on && !session->finished;
    if (conversion->is_snapshot && !end_at_checkpoint(conversion, error))
        return false;
    if (!session->host || session->cpus->len == 0)
        return fail(error, "its start is missing or damaged, or it is no journal.\nNothing can be recovered "
                           "from it; record again.");
    session_settle(session, conversion->reader);
    return true;
}

static void name_frames(struct conversion *conversion)
{
    const struct session *session = &conversion->session;
    frames_name(conversion->frames, session->dwarf,
                !session->finished || conversion->is_snapshot || session->damaged_bytes > 0 ||
                    session->symbols_cut);
}

static void report_folding(struct conversion *conversion)
{
    const struct timeline *timeline = &conversion->timeline;
    struct folded_counts counts =
        nesting_count_folded(&timeline->nesting, timeline->catalog, &timeline->stacks);
    stack_folding_report(conversion->folding, timeline->catalog, &counts, &conversion->session);
}

/* False where the stacks are limited, and there are too many. */
static bool replay(struct conversion *conversion)
{
    struct session *session = &conversion->session;
    journal_reader_digest_samples(conversion->reader, stack_tree_digest, &conversion->timeline.stacks);
    timeline_begin(&conversion->timeline);
    FOR_REPLAYERS_WITH (preview, active, &conversion->timeline)
        active->replayer->preview(active->state, conversion->reader);
    journal_reader_merge(conversion->reader, (STREAMS_OF(STREAM_CLASSES) - 1) & ~DEFINITIONS, replay_entry,
                         conversion);
    session_close(session, conversion->reader, conversion->timeline.now);
    timeline_close(&conversion->timeline);
    if (has_too_many_stacks(&conversion->timeline))
        return false;
    nesting_number_frames(&conversion->timeline.nesting, conversion->frames);
    name_frames(conversion);
    if (has_too_many_contexts(conversion))
        return false;
    stack_tree_resolve(&conversion->timeline.stacks);
    nesting_resolve(&conversion->timeline.nesting, &conversion->catalog, &conversion->timeline.stacks,
                    conversion->timeline.outcomes);
    if (conversion->timeline.stacks.folding)
        report_folding(conversion);
    g_clear_pointer(&conversion->frames, frames_free);
    catalog_close_contexts(&conversion->catalog);
    return true;
}

/* Nearly every journal is read just once. */
static bool read_journal(struct conversion *conversion, struct journal_reader *reader,
                         const char *scratch_folder, bool may_go_on, GError **error)
{
    if (!read_definitions(conversion, reader, scratch_folder, may_go_on, error))
        return false;
    conversion->timeline.stacks.is_limited = true;
    if (replay(conversion))
        return true;

    message_detail("there are too many distinct stacks; starting over, to fold recursion");
    conversion->reader = NULL;
    conversion_clear(conversion);
    journal_reader_rewind(reader);
    if (!read_definitions(conversion, reader, scratch_folder, may_go_on, error))
        return false;
    conversion->folding = stack_folding_new(reader, conversion->frames);
    name_frames(conversion);
    if (stack_folding_scan(conversion->folding, reader, &conversion->catalog))
        conversion->timeline.stacks.folding = conversion->folding;
    return replay(conversion);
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
    g_clear_pointer(&conversion->folding, stack_folding_free);
    g_clear_pointer(&conversion->frames, frames_free);
    catalog_clear(&conversion->catalog);
    session_clear(&conversion->session);
    g_clear_pointer(&conversion->store, track_store_free);
    g_clear_pointer(&conversion->reader, journal_reader_free);
}
