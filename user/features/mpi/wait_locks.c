/* Waits for a window's lock that another rank holds. */
#include "features/mpi/wait_finders.h"

static const struct lock_epoch *epoch_at(const GArray *epochs, guint index)
{
    return &g_array_index(epochs, struct lock_epoch, index);
}

static int compare_releases(const void *one, const void *other)
{
    const struct lock_epoch *first = one;
    const struct lock_epoch *second = other;
    if (first->comm != second->comm)
        return first->comm < second->comm ? -1 : 1;
    return (first->released > second->released) - (first->released < second->released);
}

/* The index of the window's first epoch that was released at `time` or later. */
static guint find_release(const GArray *epochs, uint32_t comm, uint64_t time)
{
    const struct lock_epoch wanted = {.comm = comm, .released = time};
    guint low = 0;
    for (guint high = epochs->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (compare_releases(epoch_at(epochs, middle), &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool conflict(const struct lock_epoch *one, const struct lock_epoch *other)
{
    return one->rank != other->rank && (one->is_exclusive || other->is_exclusive) &&
           (one->target == other->target || one->target < 0 || other->target < 0);
}

/* A library may return from MPI_Win_lock at once, and block in a later call. The first to ask then has it. */
static bool came_first(const struct mpi_log *log, const struct lock_epoch *holder,
                       const struct lock_epoch *epoch, uint32_t call)
{
    const struct mpi_call *request = mpi_log_call(log, epoch->requested_in);
    return mpi_log_call(log, holder->requested_in)->leave <=
           (call == epoch->requested_in ? request->leave : request->enter);
}

static void find_holder(struct wait_states *states, const GArray *epochs, const struct lock_epoch *epoch,
                        uint32_t call)
{
    if (call == MPI_NONE)
        return;
    const struct mpi_call *waiting = mpi_log_call(states->log, call);
    for (guint i = find_release(epochs, epoch->comm, waiting->leave); i-- > 0;) {
        const struct lock_epoch *holder = epoch_at(epochs, i);
        if (holder->comm != epoch->comm || holder->released <= waiting->enter)
            return;
        if (conflict(holder, epoch) && came_first(states->log, holder, epoch, call)) {
            wait_states_note(states, WAIT_LOCK_CONTENTION, epoch->comm, call, holder->released_in);
            return;
        }
    }
}

void waits_find_in_locks(struct wait_states *states, GArray *epochs)
{
    g_array_sort(epochs, compare_releases);
    for (guint i = 0; i < epochs->len; i++) {
        const struct lock_epoch *epoch = epoch_at(epochs, i);
        find_holder(states, epochs, epoch, epoch->requested_in);
        find_holder(states, epochs, epoch, epoch->longest_in);
        find_holder(states, epochs, epoch, epoch->released_in);
    }
}
