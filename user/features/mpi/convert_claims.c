#include "features/mpi/convert_claims.h"

struct claim {
    struct mpi_job job;
    uint32_t rank;
    bool is_guess;
    bool was_running; /* before the journal, so it may hang in a call that was not seen to begin */
};

void mpi_claims_init(struct mpi_claims *claims, struct timeline *timeline)
{
    *claims = (struct mpi_claims){.timeline = timeline,
                                  .found = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                  .vouched = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                  .guessed = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                  .undecoded = g_hash_table_new(NULL, NULL)};
}

void mpi_claims_clear(struct mpi_claims *claims)
{
    g_hash_table_unref(claims->found);
    g_hash_table_unref(claims->vouched);
    g_hash_table_unref(claims->guessed);
    g_hash_table_unref(claims->undecoded);
}

uint32_t mpi_claims_settle(struct mpi_claims *claims, struct timeline_process *process)
{
    if (process->global_rank != NO_REFERENCE)
        return process->global_rank;
    g_autofree struct claim *claim = NULL;
    if (!g_hash_table_steal_extended(claims->vouched, process, NULL, (void **)&claim) &&
        !g_hash_table_steal_extended(claims->found, GUINT_TO_POINTER(process->kernel_pid), NULL,
                                     (void **)&claim))
        return NO_REFERENCE;
    if (claim->is_guess) {
        g_hash_table_insert(claims->guessed, process, g_steal_pointer(&claim));
        return NO_REFERENCE;
    }
    process->global_rank = mpi_ranks_add(&claims->timeline->ranks, process, claim->job, claim->rank);
    claims->without_rank += process->global_rank == NO_REFERENCE;
    return process->global_rank;
}

void mpi_claims_read(struct mpi_claims *claims, const struct journal_entry *entry)
{
    struct claim claim = {
        {.name = catalog_string(claims->timeline->catalog, entry->texts[0]),
         .launcher = entry->texts[0][0] ? 0 : (uint32_t)entry_field(entry, PROCESS_LAUNCHER),
         .size = (uint32_t)entry_field(entry, PROCESS_WORLD_SIZE)},
        (uint32_t)entry_field(entry, PROCESS_RANK),
        entry_field(entry, PROCESS_IS_GUESS),
        entry->stream == STREAM_SESSION};
    void *pid = GUINT_TO_POINTER((uint32_t)entry_field(entry, PROCESS_PID));
    struct timeline_process *process = timeline_find_process(claims->timeline, GPOINTER_TO_UINT(pid));
    if (entry_field(entry, PROCESS_IS_DECODED))
        g_hash_table_remove(claims->undecoded, pid);
    else if (entry->stream != STREAM_SESSION && !claim.is_guess)
        g_hash_table_add(claims->undecoded, pid);
    if (claim.rank >= claim.job.size || (claim.is_guess && claim.job.size == 1))
        return;
    if (entry->stream == STREAM_SESSION) {
        if (!claim.is_guess || !g_hash_table_contains(claims->found, pid))
            g_hash_table_insert(claims->found, pid, g_memdup2(&claim, sizeof claim));
    } else if (process && claim.is_guess) {
        g_hash_table_insert(claims->guessed, process, g_memdup2(&claim, sizeof claim));
    } else if (process) {
        g_hash_table_remove(claims->found, pid);
        g_hash_table_insert(claims->vouched, process, g_memdup2(&claim, sizeof claim));
        if (entry_field(entry, PROCESS_IS_DECODED))
            mpi_claims_settle(claims, process);
    }
}

static int longest_first(const void *first, const void *second)
{
    const struct timeline_process *a = first;
    const struct timeline_process *b = second;
    if (a->end - a->begin != b->end - b->begin)
        return a->end - a->begin > b->end - b->begin ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

void mpi_claims_close(struct mpi_claims *claims, bool may_add_jobs)
{
    struct mpi_ranks *ranks = &claims->timeline->ranks;
    g_autoptr(GList) processes = g_list_sort(g_hash_table_get_keys(claims->guessed), longest_first);
    for (const GList *item = processes; item; item = item->next) {
        struct timeline_process *process = item->data;
        const struct claim *claim = g_hash_table_lookup(claims->guessed, process);
        bool is_taken;
        bool is_known = mpi_ranks_have_job(ranks, claim->job, claim->rank, &is_taken);
        if (process->global_rank == NO_REFERENCE && !is_taken &&
            (is_known || may_add_jobs || claim->was_running))
            process->global_rank = mpi_ranks_add(ranks, process, claim->job, claim->rank);
    }
}
