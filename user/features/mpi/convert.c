/* MPI's entries of a journal, decoded and handed on. */
#include <inttypes.h>

#include "base/varint.h"
#include "convert/replayer.h"
#include "features/mpi/convert_claims.h"
#include "features/mpi/convert_records.h"
#include "features/mpi/convert_totals.h"
#include "features/mpi/envelopes.h"
#include "format/mpi.h"
#include "format/mpi_functions.h"

/* A profile has the same size however long the run. */
enum {
    PROFILE_INTERVALS = 32
};

struct mpi_replay {
    struct timeline *timeline;
    struct mpi_envelopes envelopes;
    struct mpi_claims claims;
    struct total_writer *totals; /* made when first needed */
    GHashTable *callers;
    bool is_whole_job;
    uint64_t one_sided; /* messages */
    bool is_described;
    bool is_profile;
    bool is_thinned;
    uint64_t unknown_comm_records;
    uint64_t unknown_starts;
    uint64_t collectives;
};

static void *create(struct timeline *timeline)
{
    struct mpi_replay mpi = {.timeline = timeline,
                             .callers = g_hash_table_new_full(NULL, NULL, NULL, mpi_caller_free)};
    struct mpi_replay *state = g_memdup2(&mpi, sizeof mpi);
    mpi_claims_init(&state->claims, timeline);
    mpi_envelopes_init(&state->envelopes, &timeline->ranks);
    timeline->receives = (struct mpi_receives){
        mpi_envelopes_find, &state->envelopes,
        catalog_attribute(timeline->catalog, "as_posted",
                          "the status was ignored, so the length is the buffer's", OTF2_TYPE_UINT32)};
    return state;
}

static void destroy(void *state)
{
    struct mpi_replay *mpi = state;
    mpi_envelopes_clear(&mpi->envelopes);
    mpi_claims_clear(&mpi->claims);
    g_clear_pointer(&mpi->totals, total_writer_free);
    g_hash_table_unref(mpi->callers);
    g_free(mpi);
}

static void preview(void *state, G_GNUC_UNUSED struct journal_reader *reader)
{
    const struct mpi_replay *mpi = state;
    const struct session *session = mpi->timeline->session;
    if (mpi->is_profile && session->end > session->start)
        mpi->timeline->tally_interval = (session->end - session->start) / PROFILE_INTERVALS;
}

static uint32_t known_number(const struct journal_entry *entry, enum mpi_event_field field)
{
    uint64_t number = zigzag_decode(entry_field(entry, field));
    return number <= INT32_MAX ? (uint32_t)number : OTF2_UNDEFINED_UINT32;
}

static struct mpi_end read_end(struct mpi_replay *mpi, const struct journal_entry *entry,
                               uint32_t global_rank)
{
    struct mpi_ranks *ranks = &mpi->timeline->ranks;
    struct mpi_comm comm = {.identity = entry_field(entry, EVENT_COMM),
                            .size = (uint32_t)entry_field(entry, EVENT_SIZE),
                            .maker = (uint32_t)entry_field(entry, EVENT_MAKER),
                            .first_side = (uint32_t)entry_field(entry, EVENT_FIRST_SIDE),
                            .is_in_world_order = entry_field(entry, EVENT_FLAGS) & EVENT_IN_WORLD_ORDER,
                            .parent =
                                entry_field(entry, EVENT_KIND) == MPI_COMM_MADE
                                    ? mpi_ranks_find_comm(ranks, mpi_global_rank_at(ranks, global_rank)->job,
                                                          entry_field(entry, EVENT_OTHER))
                                    : NO_REFERENCE};
    struct mpi_end end = {
        .time = mpi->timeline->now,
        .request = entry_field(entry, EVENT_REQUEST),
        .global_rank = global_rank,
        .is_send = entry_field(entry, EVENT_FLAGS) & EVENT_OF_SEND,
        .rank = (uint32_t)entry_field(entry, EVENT_RANK),
        .envelope = {known_number(entry, EVENT_PEER), known_number(entry, EVENT_TAG),
                     entry_field(entry, EVENT_BYTES)},
    };
    end.comm = mpi_ranks_join(ranks, global_rank, comm, end.rank);
    /* A rank means nothing without its communicator. */
    if (end.comm == NO_REFERENCE || end.envelope.peer >= comm.size)
        end.envelope.peer = OTF2_UNDEFINED_UINT32;
    else if (entry_field(entry, EVENT_PEER_IN_WORLD))
        mpi_ranks_learn_member(ranks, end.comm, end.envelope.peer,
                               (uint32_t)entry_field(entry, EVENT_PEER_IN_WORLD) - 1);
    return end;
}

static struct mpi_caller *caller_of(struct mpi_replay *mpi, struct timeline_thread *thread)
{
    struct mpi_caller *caller = g_hash_table_lookup(mpi->callers, thread);
    if (!caller) {
        caller = mpi_caller_new(mpi->timeline, thread);
        g_hash_table_insert(mpi->callers, thread, caller);
    }
    return caller;
}

/* Between two groups, OTF2 counts a peer in the other one. */
static uint32_t shown_peer(const struct mpi_replay *mpi, const struct journal_entry *entry,
                           const struct mpi_end *end)
{
    uint32_t first_side =
        end->comm == NO_REFERENCE ? 0 : mpi_comm_at(&mpi->timeline->ranks, end->comm)->first_side;
    uint32_t peer = end->envelope.peer;
    if (!first_side)
        return peer;
    if ((int64_t)zigzag_decode(entry_field(entry, EVENT_PEER)) == MPI_NOBODY)
        return OTF2_COLLECTIVE_ROOT_THIS_GROUP;
    if (peer == end->rank)
        return OTF2_COLLECTIVE_ROOT_SELF;
    return peer != OTF2_UNDEFINED_UINT32 && peer >= first_side ? peer - first_side : peer;
}

/* Those that make and free handles are not what users count as collectives. */
static bool is_plain_collective(const struct mpi_replay *mpi, const struct journal_entry *entry,
                                const struct mpi_end *end)
{
    uint32_t maker =
        end->comm == NO_REFERENCE ? MAKER_NONE : mpi_comm_at(&mpi->timeline->ranks, end->comm)->maker;
    return entry_field(entry, EVENT_COLLECTIVE) < OTF2_COLLECTIVE_OP_CREATE_HANDLE && maker != MAKER_WINDOW &&
           maker != MAKER_FILE;
}

/* False for what has no record. */
static bool make_record(struct mpi_replay *mpi, const struct journal_entry *entry, const struct mpi_end *end,
                        uint64_t begin, struct held_record *record)
{
    struct mpi_envelopes *envelopes = &mpi->envelopes;
    uint64_t kind = entry_field(entry, EVENT_KIND);
    *record = (struct held_record){entry->time,
                                   {0, TRACK_MPI_SENDING + MIN(kind, MPI_CANCELLED), end->comm, end->request},
                                   {shown_peer(mpi, entry, end), end->envelope.tag, end->envelope.bytes},
                                   0};
    switch (kind) {
    case MPI_SENDING:
        mpi_envelopes_send(envelopes, end);
        record->operand_count = 3;
        return true;
    case MPI_RECEIVING:
        mpi_envelopes_post(envelopes, end);
        return true;
    case MPI_RECEIVED:
        record->operands[3] = mpi_envelopes_receive(envelopes, end, begin, entry_field(entry, EVENT_FLAGS));
        record->operand_count = 4;
        return true;
    case MPI_COLLECTING:
    case MPI_COLLECTED:
        record->operands[1] = MIN(entry_field(entry, EVENT_COLLECTIVE), OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
        record->operands[3] = entry_field(entry, EVENT_OTHER);
        record->operand_count = kind == MPI_COLLECTED ? 4 : 0;
        return true;
    case MPI_CANCELLED:
        mpi_envelopes_cancel(envelopes, end);
        return true;
    case MPI_LAPSED:
        mpi_envelopes_lapse(envelopes, end);
        return false;
    default:
        return kind == MPI_SENT;
    }
}

/* For a request that it does not know, BPF reports an empty send; but it may as well be a receive. */
static bool starts_unknown_request(const struct journal_entry *entry)
{
    return entry_field(entry, EVENT_KIND) == MPI_SENDING && !entry_field(entry, EVENT_SIZE) &&
           !entry_field(entry, EVENT_BYTES) && !entry_field(entry, EVENT_REQUEST);
}

/* As in the view `messages`: an atomic operation that fetches has one each way. */
static uint64_t messages_per_access(const struct journal_entry *entry)
{
    return entry_field(entry, EVENT_BYTES) && entry_field(entry, EVENT_OTHER) ? 2 : 1;
}

static void read_total(struct mpi_replay *mpi, struct timeline_thread *thread,
                       const struct journal_entry *entry, const struct mpi_end *end)
{
    uint64_t kind = entry_field(entry, EVENT_KIND);
    struct counted_messages total = {
        .site = {thread->tally_site.pending, end->comm},
        .region = replayers_find_region(mpi->timeline, entry_field(entry, EVENT_FUNCTION)),
        .kind = (uint32_t)kind,
        .peer = shown_peer(mpi, entry, end),
        .tag = kind == MPI_SENDING || kind == MPI_RECEIVED ? end->envelope.tag : OTF2_UNDEFINED_UINT32,
        .size_bits = MIN(entry_field(entry, EVENT_SIZE_BITS), 64),
        .since = end->time - MIN(entry_field(entry, EVENT_AGE), end->time),
        .until = end->time - MIN(entry_field(entry, EVENT_IDLE), end->time),
        .count = entry_field(entry, EVENT_COUNT),
        .sent = kind == MPI_RECEIVED ? 0 : end->envelope.bytes,
        .received = kind == MPI_RECEIVED ? end->envelope.bytes : entry_field(entry, EVENT_OTHER)};
    thread->tally_site = NO_TALLY_SITE;
    if (kind == MPI_SENDING || kind == MPI_RECEIVED)
        mpi_envelopes_count(&mpi->envelopes, end, kind == MPI_SENDING, total.count);
    else if (kind == MPI_COLLECTED)
        mpi->collectives += is_plain_collective(mpi, entry, end) ? total.count : 0;
    else if (kind >= MPI_PUTTING && kind <= MPI_ACCUMULATING)
        mpi->one_sided += total.count * messages_per_access(entry);
    if (!mpi->totals)
        mpi->totals = total_writer_new(mpi->timeline);
    if (total.region != NO_REFERENCE)
        total_writer_add(mpi->totals, thread, &total);
}

static void read_window_event(struct mpi_replay *mpi, struct mpi_caller *caller,
                              const struct journal_entry *entry, const struct mpi_end *end, uint64_t begin)
{
    static const uint8_t records[MPI_EVENT_KINDS] = {
        [MPI_COMM_MADE] = RMA_CREATE,    [MPI_WINDOW_FREED] = RMA_DESTROY, [MPI_LOCKED] = RMA_LOCK,
        [MPI_UNLOCKED] = RMA_UNLOCK,     [MPI_PUTTING] = RMA_PUT,          [MPI_GETTING] = RMA_GET,
        [MPI_ACCUMULATING] = RMA_ATOMIC, [MPI_NOTIFYING] = RMA_NOTIFY_OUT, [MPI_NOTIFIED] = RMA_NOTIFY_IN};
    uint64_t kind = entry_field(entry, EVENT_KIND);
    struct held_record record = {entry->time,
                                 {0, TRACK_RMA, end->comm, records[kind]},
                                 {end->envelope.peer,
                                  kind == MPI_LOCKED ? end->envelope.tag : end->envelope.bytes,
                                  entry_field(entry, EVENT_OTHER)},
                                 3};
    if (kind == MPI_UNLOCKED || kind == MPI_FLUSHED || kind == MPI_WINDOW_FREED ||
        (kind == MPI_NOTIFYING && end->envelope.peer == OTF2_UNDEFINED_UINT32))
        mpi_caller_complete(caller, begin, end->comm, end->envelope.peer);
    bool is_access = kind >= MPI_PUTTING && kind <= MPI_ACCUMULATING;
    mpi->one_sided += is_access ? messages_per_access(entry) : 0;
    if (is_access)
        mpi_caller_access(caller, begin, record);
    else if (kind != MPI_FLUSHED)
        mpi_caller_add(caller, begin, &record);
}

static void read_event(struct mpi_replay *mpi, const struct journal_entry *entry)
{
    struct timeline *timeline = mpi->timeline;
    struct timeline_thread *thread = timeline_find_thread(timeline, entry_field(entry, EVENT_TID));
    uint32_t global_rank =
        thread && thread->process ? mpi_claims_settle(&mpi->claims, thread->process) : NO_REFERENCE;
    if (global_rank == NO_REFERENCE)
        return;
    uint64_t kind = entry_field(entry, EVENT_KIND);
    uint64_t begin = entry->time - MIN(entry_field(entry, EVENT_AGE), entry->time);
    struct mpi_end end = read_end(mpi, entry, global_rank);
    uint32_t maker = end.comm == NO_REFERENCE ? MAKER_NONE : mpi_comm_at(&timeline->ranks, end.comm)->maker;
    struct mpi_caller *caller = caller_of(mpi, thread);
    struct held_record record;
    if (entry_field(entry, EVENT_COUNT)) {
        read_total(mpi, thread, entry, &end);
    } else if (kind == MPI_COUNTED) {
        thread->tally_site.comm = end.comm;
    } else if (kind == MPI_GIVEN) {
        mpi_caller_set_given(caller, begin, end.comm, shown_peer(mpi, entry, &end), end.envelope.tag);
    } else if (kind == MPI_COMM_MADE && maker == MAKER_FILE && end.request) {
        *pair_map_claim(&timeline->io.comms, end.request, 0) = comm_reference(end.comm) + 1;
    } else if (kind >= MPI_COMM_MADE && kind < MPI_EVENT_KINDS && maker == MAKER_WINDOW) {
        read_window_event(mpi, caller, entry, &end, begin);
    } else if (make_record(mpi, entry, &end, begin, &record)) {
        if (kind == MPI_COLLECTED && maker == MAKER_WINDOW)
            mpi_caller_complete(caller, begin, end.comm, OTF2_UNDEFINED_UINT32);
        mpi_caller_add(caller, begin, &record);
        mpi->unknown_comm_records += end.comm == NO_REFERENCE && record.operand_count;
        mpi->collectives += kind == MPI_COLLECTED && is_plain_collective(mpi, entry, &end);
    }
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    struct mpi_replay *mpi = state;
    if (entry->kind == ENTRY_MPI) {
        mpi->is_described = true;
        mpi->is_profile = entry_field(entry, MPI_IS_PROFILE);
        mpi->is_whole_job |= entry_field(entry, MPI_IS_WHOLE_JOB);
        mpi->is_thinned |= entry_field(entry, MPI_IS_THINNED);
    } else if (entry->kind == ENTRY_MPI_PROCESS) {
        mpi_claims_read(&mpi->claims, entry);
    } else if (starts_unknown_request(entry)) {
        mpi->unknown_starts++;
    } else {
        read_event(mpi, entry);
    }
}

static void classify(const char *name, struct catalog_region *region)
{
    const struct mpi_function_row *row = mpi_function_row_find(name);
    region->paradigm = OTF2_PARADIGM_MPI;
    region->role = row ? row->role : OTF2_REGION_ROLE_FUNCTION;
}

static void enter_call(void *state, struct timeline_thread *thread, uint64_t begin, uint64_t time)
{
    mpi_caller_enter(caller_of(state, thread), begin, time);
}

static void leave_call(void *state, struct timeline_thread *thread, uint64_t begin, const char *name,
                       bool has_returned)
{
    struct mpi_replay *mpi = state;
    uint32_t global_rank = thread->process->global_rank;
    struct mpi_global_rank *rank =
        global_rank == NO_REFERENCE ? NULL : mpi_global_rank_at(&mpi->timeline->ranks, global_rank);
    if (rank && !rank->saw_init)
        rank->saw_init = mpi_function_starts_up(name, false);
    mpi_caller_leave(caller_of(mpi, thread), begin, has_returned);
}

static void end_thread(void *state, struct timeline_thread *thread)
{
    struct mpi_replay *mpi = state;
    if (mpi->totals)
        total_writer_end_thread(mpi->totals, thread);
    if (thread->process && thread->process->live_threads == 1)
        mpi_claims_settle(&mpi->claims, thread->process);
}

static void add_notice(const struct mpi_replay *mpi, const char *format, ...) G_GNUC_PRINTF(2, 3);

static void add_notice(const struct mpi_replay *mpi, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    session_add_notice(mpi->timeline->session, text);
}

static void close_mpi(void *state)
{
    struct mpi_replay *mpi = state;
    struct mpi_envelopes *envelopes = &mpi->envelopes;
    mpi_envelopes_close(envelopes);
    mpi_claims_close(&mpi->claims, !mpi->is_described);
    if (mpi->is_described) {
        session_add_property(mpi->timeline->session, "MPI", g_strdup(mpi->is_profile ? "profile" : "trace"));
        session_add_property(
            mpi->timeline->session, "MPI_UNMATCHED",
            g_strdup_printf("%" PRIu64, envelopes->unmatched_sends + envelopes->unmatched_receives));
    }
    if (mpi->is_thinned)
        add_notice(
            mpi,
            "to keep the size, all of MPI's messages and collectives are only totals. Raise --max-size.");
    if (mpi->unknown_comm_records)
        add_notice(mpi,
                   "%" PRIu64 " MPI records have no peer: their communicators reach into another job, or "
                   "uprobes did not see them made, or saw them join two groups.",
                   mpi->unknown_comm_records);
    if (mpi->unknown_starts)
        add_notice(mpi,
                   "%" PRIu64
                   " starts of persistent MPI requests have no message: the requests were made before "
                   "the probes were set, or are for partitioned or neighbourhood calls.",
                   mpi->unknown_starts);
    if (g_hash_table_size(mpi->claims.undecoded))
        add_notice(
            mpi,
            "in %u of the MPI processes, calls are only timed, without messages or bytes: the library is "
            "unknown, or MPI_Init had not returned, or uprobes met a program that uses sessions.",
            g_hash_table_size(mpi->claims.undecoded));
    if (mpi->claims.without_rank)
        add_notice(mpi,
                   "%" PRIu64 " MPI processes have calls but no rank: an archive has no room for their job.",
                   mpi->claims.without_rank);
}

static void list_absent_ranks(const struct mpi_ranks *ranks, GString *text)
{
    enum {
        RANGES_MAX = 8
    };
    unsigned ranges = 0;
    for (uint32_t first = 0; first < ranks->global_ranks->len && ranges <= RANGES_MAX; first++) {
        const struct mpi_global_rank *rank = mpi_global_rank_at(ranks, first);
        if (rank->process)
            continue;
        uint32_t more = 0;
        while (rank->rank + more + 1 < mpi_job_at(ranks, rank->job)->size && !rank[more + 1].process)
            more++;
        g_string_append(text, ranges ? ", " : "\n  missing ranks: ");
        if (++ranges > RANGES_MAX)
            g_string_append(text, "...");
        else
            g_string_append_printf(text, "%u", rank->rank);
        if (more && ranges <= RANGES_MAX)
            g_string_append_printf(text, "-%u", rank->rank + more);
        first += more;
    }
    if (ranges)
        g_string_append(text, ". For ranks on other nodes, put the recorder after the launcher:\n"
                              "  mpirun bpftrace-otf2 --mpi -- ./app");
}

static void summarize_traffic(const struct mpi_replay *mpi, GString *text)
{
    const struct mpi_envelopes *envelopes = &mpi->envelopes;
    uint64_t messages = envelopes->sends + mpi->one_sided;
    if (!messages && !mpi->collectives && !envelopes->unmatched_receives) {
        g_string_append(text, " (--view mpi)");
        return;
    }
    g_string_append_printf(text, ", %" PRIu64 " message%s", messages, messages == 1 ? "" : "s");
    if (mpi->one_sided)
        g_string_append_printf(text, " (%" PRIu64 " one-sided)", mpi->one_sided);
    g_string_append_printf(text, ", %" PRIu64 " collective call%s (--view mpi, messages, waits)",
                           mpi->collectives, mpi->collectives == 1 ? "" : "s");
    if (envelopes->unmatched_sends || envelopes->unmatched_receives)
        g_string_append_printf(text, "\n  unmatched: %" PRIu64 " send%s and %" PRIu64 " receive%s",
                               envelopes->unmatched_sends, envelopes->unmatched_sends == 1 ? "" : "s",
                               envelopes->unmatched_receives, envelopes->unmatched_receives == 1 ? "" : "s");
}

static void summarize(void *state, GString *text)
{
    const struct mpi_replay *mpi = state;
    const struct mpi_ranks *ranks = &mpi->timeline->ranks;
    uint32_t recorded = 0;
    for (uint32_t global_rank = 0; global_rank < ranks->global_ranks->len; global_rank++)
        recorded += mpi_global_rank_at(ranks, global_rank)->process != NULL;
    if (!recorded)
        return;
    g_string_append_printf(text, "\nMPI: %u of %u rank%s", recorded, ranks->global_ranks->len,
                           ranks->global_ranks->len == 1 ? "" : "s");
    if (ranks->jobs->len > 1)
        g_string_append_printf(text, " in %u jobs", ranks->jobs->len);
    summarize_traffic(mpi, text);
    if (mpi->is_whole_job)
        list_absent_ranks(ranks, text);
}

const struct replayer mpi_replayer = {
    .first_kind = ENTRY_MPI,
    .last_kind = ENTRY_MPI_EVENT,
    .create = create,
    .destroy = destroy,
    .preview = preview,
    .read = read_entry,
    .function_kind = FUNCTION_MPI,
    .classify = classify,
    .enter_call = enter_call,
    .leave_call = leave_call,
    .end_thread = end_thread,
    .close = close_mpi,
    .summarize = summarize,
};
