/* MPI. A message needs both of its calls, so once any calls are thinned, all messages are totals. */
#include "base/varint.h"
#include "format/mpi.h"
#include "journal/thinning/reducer.h"

static void thin_mpi(struct thinning *thinning, const struct journal_entry *entry)
{
    uint64_t is_profile = entry_field(entry, MPI_IS_PROFILE);
    uint64_t fields[] = {[MPI_IS_PROFILE] = is_profile,
                         [MPI_IS_THINNED] = !is_profile && thinning->levels[DETAIL_CALLS],
                         [MPI_IS_WHOLE_JOB] = entry_field(entry, MPI_IS_WHOLE_JOB)};
    struct journal_entry kept = *entry;
    kept.fields = fields;
    kept.field_count = G_N_ELEMENTS(fields);
    pass_emit_once(thinning, &kept);
}

/* One from before the window is about a process that is there at its start. */
static void thin_mpi_process(struct thinning *thinning, const struct journal_entry *entry)
{
    struct journal_entry kept = *entry;
    if (!thinning->pass.in_window) {
        kept.stream = STREAM_SESSION;
        kept.cpu = CPU_OF_RANKS;
    }
    void *pid = GUINT_TO_POINTER((uint32_t)entry_field(entry, PROCESS_PID));
    const struct thin_process *process = g_hash_table_lookup(thinning->pass.processes, pid);
    if (process && process->end > thinning->start)
        pass_emit_once(thinning, &kept);
}

static void add_to_total(struct thinning *thinning, const struct journal_entry *entry)
{
    static const enum mpi_event_field copied[] = {
        EVENT_FUNCTION, EVENT_KIND, EVENT_FLAGS,      EVENT_COMM,          EVENT_MAKER,     EVENT_RANK,
        EVENT_SIZE,     EVENT_PEER, EVENT_COLLECTIVE, EVENT_PEER_IN_WORLD, EVENT_FIRST_SIDE};
    uint64_t kind = entry_field(entry, EVENT_KIND);
    uint64_t count = entry_field(entry, EVENT_COUNT);
    /* Uprobes see only the buffer's size where the status is ignored. */
    bool has_bytes = kind != MPI_RECEIVED || (entry_field(entry, EVENT_FLAGS) & EVENT_FROM_STATUS);
    uint64_t bytes = has_bytes ? entry_field(entry, EVENT_BYTES) : 0;
    uint64_t size = kind == MPI_GETTING ? entry_field(entry, EVENT_OTHER) : bytes;
    uint64_t bits = count ? MIN(entry_field(entry, EVENT_SIZE_BITS), 64) : size ? g_bit_storage(size) : 0;
    uint64_t tid = entry_field(entry, EVENT_TID);
    const struct thin_thread *thread = threads_find(thinning, tid);
    uint64_t site =
        (uint16_t)entry_field(entry, EVENT_FUNCTION) | kind << 16 | bits << 24 | UINT64_C(1) << 63;
    struct sum *sum = pass_sum(
        thinning,
        (struct sum_key){threads_owner(thinning, &tid),
                         {site, entry_field(entry, EVENT_COMM), entry_field(entry, EVENT_PEER)}},
        &(struct journal_entry){.kind = ENTRY_MPI_EVENT,
                                .time = thinning->pass.now - (thread && thinning->pass.now == thread->end),
                                .field_count = EVENT_FIELDS,
                                .stream = STREAM_CALLS,
                                .cpu = CPU_OF_TALLIES});
    for (size_t i = 0; i < G_N_ELEMENTS(copied); i++)
        sum->fields[copied[i]] = entry_field(entry, copied[i]);
    sum->fields[EVENT_TID] = tid;
    sum->fields[EVENT_FLAGS] |= EVENT_FROM_STATUS;
    sum->fields[EVENT_TAG] = zigzag_encode((uint64_t)MPI_ANY);
    sum->fields[EVENT_SIZE_BITS] = bits;
    sum->fields[EVENT_COUNT] += MAX(count, 1);
    sum->fields[EVENT_BYTES] += bytes;
    sum->fields[EVENT_OTHER] += entry_field(entry, EVENT_OTHER);
}

static void thin_mpi_event(struct thinning *thinning, const struct journal_entry *entry)
{
    uint64_t kind = entry_field(entry, EVENT_KIND);
    uint64_t until = entry->time - MIN(entry_field(entry, EVENT_IDLE), entry->time);
    /* Tallies are summed by function alone. */
    if (kind == MPI_COUNTED || !thinning->pass.in_window || (thinning->is_cut && until <= thinning->start))
        return;
    if (!thinning->levels[DETAIL_CALLS])
        pass_emit(thinning, entry);
    else if (thinning->pass.out && mpi_event_is_counted(kind) &&
             (entry_field(entry, EVENT_SIZE) || entry_field(entry, EVENT_BYTES)))
        add_to_total(thinning, entry);
}

static const struct reduce_rule rules[] = {
    {ENTRY_MPI, thin_mpi, DETAILS, 0, 0},
    {ENTRY_MPI_PROCESS, thin_mpi_process, DETAILS, 60, 0},
    {ENTRY_MPI_EVENT, thin_mpi_event, DETAIL_CALLS, 20, 0},
    {0},
};

const struct reducer mpi_reducer = {.rules = rules};
