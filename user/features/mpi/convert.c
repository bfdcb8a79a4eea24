/* MPI's ranks, and its records inside their calls. A record is reported before its call is, and waits for it.
 */
#include <inttypes.h>

#include "base/varint.h"
#include "convert/replayer.h"
#include "convert/timeline_states.h"
#include "features/mpi/envelopes.h"
#include "features/mpi/functions.h"
#include "format/mpi.h"

/* A profile has the same size however long the run. */
enum {
    PROFILE_INTERVALS = 32
};

/* What a process says of itself. */
struct claim {
    struct mpi_job job;
    uint32_t rank;
};

struct held_record {
    uint64_t time;
    struct track_event event;
    uint64_t operands[4];
    unsigned operand_count;
};

/* Of a thread's latest call. */
struct mpi_caller {
    uint64_t begin;
    GArray *records;
    bool is_collecting;
    struct held_record collective; /* how that ends, if no end is reported */
};

struct mpi_replay {
    struct timeline *timeline;
    struct mpi_envelopes envelopes;
    GHashTable *found;  /* claims from before the start, by the kernel's pid */
    GHashTable *claims; /* that only the launcher vouches for, by process */
    GHashTable *callers;
    GHashTable *undecoded; /* the kernel's pids of those whose arguments are not read */
    bool is_described;
    bool is_profile;
    bool is_thinned;
    uint64_t unknown_comm_records;
    uint64_t unknown_starts;
    uint64_t collectives;
    uint64_t without_rank;
};

static void free_caller(void *caller)
{
    g_array_unref(((struct mpi_caller *)caller)->records);
    g_free(caller);
}

static void *create(struct timeline *timeline)
{
    struct mpi_replay mpi = {.timeline = timeline,
                             .found = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                             .claims = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                             .undecoded = g_hash_table_new(NULL, NULL),
                             .callers = g_hash_table_new_full(NULL, NULL, NULL, free_caller)};
    struct mpi_replay *state = g_memdup2(&mpi, sizeof mpi);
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
    g_hash_table_unref(mpi->found);
    g_hash_table_unref(mpi->claims);
    g_hash_table_unref(mpi->callers);
    g_hash_table_unref(mpi->undecoded);
    g_free(mpi);
}

static void preview(void *state, G_GNUC_UNUSED struct journal_reader *reader)
{
    const struct mpi_replay *mpi = state;
    const struct session *session = mpi->timeline->session;
    if (mpi->is_profile && session->end > session->start)
        mpi->timeline->tally_interval = (session->end - session->start) / PROFILE_INTERVALS;
}

/* As late as can be, because the library may yet correct the launcher. */
static uint32_t global_rank_of(struct mpi_replay *mpi, struct timeline_process *process)
{
    if (process->global_rank != NO_REFERENCE)
        return process->global_rank;
    g_autofree struct claim *claim = NULL;
    if (g_hash_table_steal_extended(mpi->claims, process, NULL, (void **)&claim) ||
        g_hash_table_steal_extended(mpi->found, GUINT_TO_POINTER(process->kernel_pid), NULL,
                                    (void **)&claim)) {
        process->global_rank = mpi_ranks_add(&mpi->timeline->ranks, process, claim->job, claim->rank);
        mpi->without_rank += process->global_rank == NO_REFERENCE;
    }
    return process->global_rank;
}

static void read_process(struct mpi_replay *mpi, const struct journal_entry *entry)
{
    struct claim claim = {
        {.name = catalog_string(mpi->timeline->catalog, entry->texts[0]),
         .launcher = entry->texts[0][0] ? 0 : (uint32_t)entry_field(entry, PROCESS_LAUNCHER),
         .size = (uint32_t)entry_field(entry, PROCESS_WORLD_SIZE)},
        (uint32_t)entry_field(entry, PROCESS_RANK)};
    void *pid = GUINT_TO_POINTER((uint32_t)entry_field(entry, PROCESS_PID));
    struct timeline_process *process = timeline_find_process(mpi->timeline, GPOINTER_TO_UINT(pid));
    if (entry_field(entry, PROCESS_IS_DECODED))
        g_hash_table_remove(mpi->undecoded, pid);
    else if (entry->stream != STREAM_SESSION)
        g_hash_table_add(mpi->undecoded, pid);
    if (claim.rank >= claim.job.size)
        return;
    if (entry->stream == STREAM_SESSION) {
        g_hash_table_insert(mpi->found, pid, g_memdup2(&claim, sizeof claim));
    } else if (process) {
        g_hash_table_remove(mpi->found, pid);
        g_hash_table_insert(mpi->claims, process, g_memdup2(&claim, sizeof claim));
        if (entry_field(entry, PROCESS_IS_DECODED))
            global_rank_of(mpi, process);
    }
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
                            .parent =
                                entry_field(entry, EVENT_KIND) == MPI_COMM_MADE
                                    ? mpi_ranks_find_comm(ranks, mpi_global_rank_at(ranks, global_rank)->job,
                                                          entry_field(entry, EVENT_OTHER))
                                    : NO_REFERENCE};
    struct mpi_end end = {
        .time = mpi->timeline->now,
        .request = entry_field(entry, EVENT_REQUEST),
        .global_rank = global_rank,
        .rank = (uint32_t)entry_field(entry, EVENT_RANK),
        .envelope = {known_number(entry, EVENT_PEER), known_number(entry, EVENT_TAG),
                     entry_field(entry, EVENT_BYTES)},
    };
    end.comm = mpi_ranks_join(ranks, global_rank, comm, end.rank);
    /* A rank means nothing without its communicator. */
    if (end.comm == NO_REFERENCE || end.envelope.peer >= comm.size)
        end.envelope.peer = OTF2_UNDEFINED_UINT32;
    return end;
}

/* Records that are left from an earlier call lost it to a full ring, and that is counted already. */
static struct mpi_caller *caller_in(struct mpi_replay *mpi, struct timeline_thread *thread, uint64_t begin)
{
    struct mpi_caller *caller = g_hash_table_lookup(mpi->callers, thread);
    if (!caller) {
        caller = g_new0(struct mpi_caller, 1);
        caller->records = g_array_new(FALSE, FALSE, sizeof(struct held_record));
        g_hash_table_insert(mpi->callers, thread, caller);
    }
    if (caller->begin != begin)
        g_array_set_size(caller->records, 0);
    caller->begin = begin;
    return caller;
}

/* False for what has no record. */
static bool make_record(struct mpi_replay *mpi, const struct journal_entry *entry, const struct mpi_end *end,
                        uint64_t begin, struct held_record *record)
{
    struct mpi_envelopes *envelopes = &mpi->envelopes;
    uint64_t kind = entry_field(entry, EVENT_KIND);
    *record = (struct held_record){entry->time,
                                   {0, TRACK_MPI_SENDING + MIN(kind, MPI_CANCELLED), end->comm, end->request},
                                   {end->envelope.peer, end->envelope.tag, end->envelope.bytes},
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
        record->operands[1] =
            MIN(entry_field(entry, EVENT_COLLECTIVE), OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK);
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

static void read_event(struct mpi_replay *mpi, const struct journal_entry *entry)
{
    struct timeline_thread *thread = timeline_find_thread(mpi->timeline, entry_field(entry, EVENT_TID));
    uint32_t global_rank = thread && thread->process ? global_rank_of(mpi, thread->process) : NO_REFERENCE;
    if (global_rank == NO_REFERENCE)
        return;
    uint64_t begin = entry->time - MIN(entry_field(entry, EVENT_AGE), entry->time);
    struct mpi_end end = read_end(mpi, entry, global_rank);
    struct held_record record;
    if (!make_record(mpi, entry, &end, begin, &record))
        return;
    g_array_append_val(caller_in(mpi, thread, begin)->records, record);
    mpi->unknown_comm_records += end.comm == NO_REFERENCE && record.operand_count;
    mpi->collectives += record.event.kind == TRACK_MPI_COLLECTED;
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    struct mpi_replay *mpi = state;
    if (entry->kind == ENTRY_MPI) {
        mpi->is_described = true;
        mpi->is_profile = entry_field(entry, MPI_IS_PROFILE);
        mpi->is_thinned |= entry_field(entry, MPI_IS_THINNED);
    } else if (entry->kind == ENTRY_MPI_PROCESS) {
        read_process(mpi, entry);
    } else if (starts_unknown_request(entry)) {
        mpi->unknown_starts++;
    } else {
        read_event(mpi, entry);
    }
}

static void add_record(struct mpi_replay *mpi, struct timeline_thread *thread, struct held_record record,
                       uint64_t time)
{
    for (unsigned i = 0; i < record.operand_count; i++)
        states_add_past_event(mpi->timeline, thread,
                              (struct track_event){time, TRACK_OPERAND, 0, record.operands[i]});
    record.event.time = time;
    states_add_past_event(mpi->timeline, thread, record.event);
}

/* A blocking collective gets both of its records, whichever of them was seen. */
static void add_records(struct mpi_replay *mpi, struct timeline_thread *thread, struct mpi_caller *caller,
                        uint64_t until, uint64_t time)
{
    guint count = 0;
    for (; count < caller->records->len; count++) {
        const struct held_record *record = &g_array_index(caller->records, struct held_record, count);
        bool begins = record->event.kind == TRACK_MPI_COLLECTING && !record->event.detail;
        bool ends = record->event.kind == TRACK_MPI_COLLECTED && !record->event.detail;
        if (record->time > until)
            break;
        if ((begins || ends) && !caller->is_collecting)
            add_record(mpi, thread, (struct held_record){.event.kind = TRACK_MPI_COLLECTING}, time);
        if (begins)
            caller->collective = *record;
        else
            add_record(mpi, thread, *record, time);
        caller->is_collecting = begins || (caller->is_collecting && !ends);
    }
    g_array_remove_range(caller->records, 0, count);
}

static void classify(const char *name, struct catalog_region *region)
{
    region->paradigm = OTF2_PARADIGM_MPI;
    region->role = mpi_function_role(name);
}

static void enter_call(void *state, struct timeline_thread *thread, uint64_t begin, uint64_t time)
{
    struct mpi_replay *mpi = state;
    struct mpi_caller *caller = g_hash_table_lookup(mpi->callers, thread);
    if (caller && caller->begin == begin)
        add_records(mpi, thread, caller, begin, time);
}

static void leave_call(void *state, struct timeline_thread *thread, uint64_t begin, const char *name)
{
    struct mpi_replay *mpi = state;
    if (g_str_has_prefix(name, "MPI_Init") && thread->process->global_rank != NO_REFERENCE)
        mpi_global_rank_at(&mpi->timeline->ranks, thread->process->global_rank)->saw_init = true;
    struct mpi_caller *caller = g_hash_table_lookup(mpi->callers, thread);
    if (caller && caller->begin == begin)
        add_records(mpi, thread, caller, UINT64_MAX, mpi->timeline->now);
    if (caller && caller->is_collecting) {
        caller->is_collecting = false;
        caller->collective.event.kind = TRACK_MPI_COLLECTED;
        caller->collective.operand_count = 4;
        add_record(mpi, thread, caller->collective, mpi->timeline->now);
    }
}

static void end_thread(void *state, struct timeline_thread *thread)
{
    if (thread->process && thread->process->live_threads == 1)
        global_rank_of(state, thread->process);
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
                   "%" PRIu64 " MPI records have no peer: their communicators join two groups, or "
                   "were made before the probes were set.",
                   mpi->unknown_comm_records);
    if (mpi->unknown_starts)
        add_notice(mpi,
                   "%" PRIu64
                   " starts of persistent MPI requests have no message: the requests were made before "
                   "the probes were set, or are for partitioned or neighbourhood calls.",
                   mpi->unknown_starts);
    if (g_hash_table_size(mpi->undecoded))
        add_notice(
            mpi,
            "in %u of the MPI processes, calls are only timed, without messages or bytes: the library is "
            "unknown, or MPI_Init had not returned, as in a program that uses sessions.",
            g_hash_table_size(mpi->undecoded));
    if (mpi->without_rank)
        add_notice(mpi,
                   "%" PRIu64 " MPI processes have calls but no rank: an archive has no room for their job.",
                   mpi->without_rank);
}

static void summarize(void *state, GString *text)
{
    const struct mpi_replay *mpi = state;
    const struct mpi_ranks *ranks = &mpi->timeline->ranks;
    const struct mpi_envelopes *envelopes = &mpi->envelopes;
    uint32_t recorded = 0;
    for (uint32_t global_rank = 0; global_rank < ranks->global_ranks->len; global_rank++)
        recorded += mpi_global_rank_at(ranks, global_rank)->process != NULL;
    if (!recorded)
        return;
    g_string_append_printf(text, "\nMPI: %u of %u rank%s", recorded, ranks->global_ranks->len,
                           ranks->global_ranks->len == 1 ? "" : "s");
    if (ranks->jobs->len > 1)
        g_string_append_printf(text, " in %u jobs", ranks->jobs->len);
    if (!envelopes->sends && !mpi->collectives && !envelopes->unmatched_receives) {
        g_string_append(text, " (--view mpi)");
        return;
    }
    g_string_append_printf(
        text, ", %" PRIu64 " message%s, %" PRIu64 " collective call%s (--view mpi, messages, waits)",
        envelopes->sends, envelopes->sends == 1 ? "" : "s", mpi->collectives,
        mpi->collectives == 1 ? "" : "s");
    if (envelopes->unmatched_sends || envelopes->unmatched_receives)
        g_string_append_printf(text, "\n  unmatched: %" PRIu64 " send%s and %" PRIu64 " receive%s",
                               envelopes->unmatched_sends, envelopes->unmatched_sends == 1 ? "" : "s",
                               envelopes->unmatched_receives, envelopes->unmatched_receives == 1 ? "" : "s");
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
