/* MPI. A message needs both of its calls, so once any calls are thinned, all messages are totals. */
#include "features/calls/reduce.h"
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

static void thin_mpi_event(struct thinning *thinning, const struct journal_entry *entry)
{
    uint64_t kind = entry_field(entry, EVENT_KIND);
    /* Tallies are summed by function alone. */
    if (kind == MPI_COUNTED)
        return;
    if (thinning->pass.in_window && !thinning->levels[DETAIL_CALLS])
        pass_emit(thinning, entry);
    else if ((kind == MPI_SENDING || kind == MPI_COLLECTED || kind == MPI_PUTTING ||
              kind == MPI_ACCUMULATING) &&
             entry_field(entry, EVENT_BYTES))
        thin_call_tally(thinning, &(struct journal_entry){
                                      .time = entry->time,
                                      ENTRY_FIELDS([TALLY_TID] = entry_field(entry, EVENT_TID),
                                                   [TALLY_FUNCTION] = entry_field(entry, EVENT_FUNCTION),
                                                   [TALLY_BYTES] = entry_field(entry, EVENT_BYTES))});
}

static const struct reduce_rule rules[] = {
    {ENTRY_MPI, thin_mpi, DETAILS, 0, 0},
    {ENTRY_MPI_PROCESS, thin_mpi_process, DETAILS, 60, 0},
    {ENTRY_MPI_EVENT, thin_mpi_event, DETAIL_CALLS, 20, 0},
    {0},
};

const struct reducer mpi_reducer = {.rules = rules};
