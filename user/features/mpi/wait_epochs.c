/* Waits between an origin's MPI_Win_start and MPI_Win_complete, and its target's MPI_Win_post and
 * MPI_Win_wait. */
#include "base/compare.h"
#include "features/mpi/wait_finders.h"

/* One side's epochs with one window, origin and target, that are still to be paired. */
struct epoch_queue {
    const struct active_epoch *next;
    const struct active_epoch *end;
};

static int compare_ranks(const struct active_epoch *first, const struct active_epoch *second)
{
    if (first->comm != second->comm)
        return COMPARE(first->comm, second->comm);
    return first->origin != second->origin ? COMPARE(first->origin, second->origin)
                                           : COMPARE(first->target, second->target);
}

static int compare_epochs(const void *one, const void *other)
{
    const struct active_epoch *first = one;
    const struct active_epoch *second = other;
    int order = compare_ranks(first, second);
    order = order ? order : COMPARE(first->is_exposure, second->is_exposure);
    return order ? order : COMPARE(first->opened, second->opened);
}

/* In which call the origin blocks is up to the library. */
static void find_late_post(struct wait_states *states, const struct active_epoch *exposure, uint32_t call)
{
    if (call != MPI_NONE &&
        mpi_log_call(states->log, exposure->opened_in)->enter < mpi_log_call(states->log, call)->leave)
        wait_states_note(states, WAIT_LATE_POST, exposure->comm, call, exposure->opened_in);
}

static void find_in_pair(struct wait_states *states, const struct active_epoch *access,
                         const struct active_epoch *exposure)
{
    find_late_post(states, exposure, access->opened_in);
    find_late_post(states, exposure, access->longest_in);
    find_late_post(states, exposure, access->closed_in);
    if (access->closed_in != MPI_NONE)
        wait_states_note(states, WAIT_LATE_COMPLETE, exposure->comm, exposure->closed_in, access->closed_in);
}

static bool ended_before(const struct mpi_log *log, const struct active_epoch *epoch, uint32_t call)
{
    uint32_t last = epoch->closed_in == MPI_NONE ? epoch->opened_in : epoch->closed_in;
    return mpi_log_call(log, last)->leave < mpi_log_call(log, call)->enter;
}

static bool ended_before_completion(const struct mpi_log *log, const struct active_epoch *exposure,
                                    const struct active_epoch *access)
{
    return ended_before(log, exposure, access->closed_in == MPI_NONE ? access->opened_in : access->closed_in);
}

/*
 * Epochs pair in order, but some may have been only counted. An exposure cannot end before its access does,
 * and an access that ended before the exposure began has no wait. Between hosts, equal numbers are the better
 * evidence.
 */
static void pair_epochs(struct wait_states *states, struct epoch_queue accesses, struct epoch_queue exposures)
{
    const struct mpi_log *log = states->log;
    bool are_as_many = accesses.end - accesses.next == exposures.end - exposures.next;
    while (accesses.next < accesses.end && exposures.next < exposures.end) {
        const struct active_epoch *access = accesses.next;
        const struct active_epoch *exposure = exposures.next;
        bool goes_by_time = !are_as_many || mpi_log_shares_clock(log, access->opened_in, exposure->opened_in);
        if (goes_by_time && exposure->closed_in != MPI_NONE && ended_before_completion(log, exposure, access))
            exposures.next++;
        else if (goes_by_time && ended_before(log, access, exposure->opened_in) &&
                 access + 1 < accesses.end && !ended_before_completion(log, exposure, access + 1))
            accesses.next++;
        else
            find_in_pair(states, accesses.next++, exposures.next++);
    }
}

void waits_find_in_active_epochs(struct wait_states *states, GArray *epochs)
{
    g_array_sort(epochs, compare_epochs);
    for (guint next = 0; next < epochs->len;) {
        const struct active_epoch *first = &g_array_index(epochs, struct active_epoch, next);
        guint accesses = 0;
        guint all = 0;
        for (; next < epochs->len && compare_ranks(first, first + all) == 0; next++)
            accesses += !first[all++].is_exposure;
        pair_epochs(states, (struct epoch_queue){first, first + accesses},
                    (struct epoch_queue){first + accesses, first + all});
    }
}
