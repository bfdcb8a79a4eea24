#include "trace/collective_matching.h"

#include <otf2/otf2.h>

#include "base/compare.h"

/* A kept part, or a total, in the order of one member of a communicator. */
struct collective_place {
    uint32_t comm;
    int32_t rank;
    uint64_t time;
    uint64_t count;                     /* that are still to be matched */
    const struct collective_part *part; /* NULL where none can be matched */
    const struct counted_run *total;
};

/* One member's places that are still to be matched. */
struct member_queue {
    struct collective_place *next;
    const struct collective_place *end;
};

struct collective_matching {
    const struct mpi_log *log;
    struct time_range range;
    collective_found *found;
    void *self;
    struct collective_counts counts;
    const struct trace_comm *comm; /* this and the rest: of the present communicator */
    GArray *queues;
    GPtrArray *parts;   /* the kept ones at the heads of the queues */
    bool began_in_step; /* all members were recorded from their start */
    bool has_passed_total;
};

static struct collective_place *head(const GArray *queues, guint index)
{
    return g_array_index(queues, struct member_queue, index).next;
}

static uint64_t end_of(const struct mpi_log *log, const struct collective_part *part)
{
    return mpi_log_call(log, part->completed_in)->leave;
}

/* A fence that only begins an epoch need not, and neither need collective I/O. */
static bool holds_everyone(const struct trace_comm *comm, const struct collective_part *part)
{
    return !comm->first_side && part->object == COLLECTIVE_ON_COMM &&
           (part->operation == OTF2_COLLECTIVE_OP_BARRIER ||
            (part->operation == OTF2_COLLECTIVE_OP_ALLREDUCE && part->moves_data));
}

static int compare_starts(const void *one, const void *other)
{
    return COMPARE((*(const struct collective_part *const *)one)->started,
                   (*(const struct collective_part *const *)other)->started);
}

static void gather_parts(struct collective_matching *matching)
{
    g_ptr_array_set_size(matching->parts, 0);
    for (guint i = 0; i < matching->queues->len; i++)
        if (head(matching->queues, i)->part)
            g_ptr_array_add(matching->parts, (void *)head(matching->queues, i)->part);
    g_ptr_array_sort(matching->parts, compare_starts);
}

/*
 * Where recording began, or paused, at different points of the members' programs, their next parts are not of
 * one operation. Gives the queue that is behind, or MPI_NONE.
 */
static uint32_t find_straggler(const struct collective_matching *matching)
{
    const struct mpi_log *log = matching->log;
    const GArray *queues = matching->queues;
    if (matching->parts->len < 2)
        return MPI_NONE;
    const struct collective_part *last = matching->parts->pdata[matching->parts->len - 1];
    uint32_t first_to_end = MPI_NONE;
    bool differ = false;
    for (guint i = 0; i < queues->len; i++) {
        const struct collective_part *part = head(queues, i)->part;
        if (!part)
            continue;
        differ |= part->operation != last->operation ||
                  (part->root != last->root && part->root >= 0 && last->root >= 0) ||
                  (holds_everyone(matching->comm, part) && end_of(log, part) < last->started &&
                   mpi_log_shares_clock(log, part->completed_in, last->posted_in));
        if (first_to_end == MPI_NONE || end_of(log, part) < end_of(log, head(queues, first_to_end)->part))
            first_to_end = i;
    }
    return differ ? first_to_end : MPI_NONE;
}

static void advance(GArray *queues, guint index, uint64_t count)
{
    struct member_queue *queue = &g_array_index(queues, struct member_queue, index);
    queue->next->count -= count;
    if (queue->next->count == 0 && ++queue->next == queue->end)
        g_array_remove_index_fast(queues, index);
}

/* Totals keep the members in step only if they were so before. Otherwise the parts' times must vouch. */
static bool is_certain(const struct collective_matching *matching)
{
    return matching->began_in_step || !matching->has_passed_total ||
           holds_everyone(matching->comm, matching->parts->pdata[0]);
}

static void match_heads(struct collective_matching *matching)
{
    GArray *queues = matching->queues;
    uint64_t count = UINT64_MAX;
    for (guint i = 0; i < queues->len; i++)
        count = MIN(count, head(queues, i)->count);
    matching->has_passed_total |= matching->parts->len < queues->len;
    if (matching->parts->len && queues->len < matching->comm->size)
        matching->counts.partial += time_range_contains(
            matching->range, ((const struct collective_part *)matching->parts->pdata[0])->started);
    if (matching->parts->len > 1 && is_certain(matching))
        matching->found(matching->self, matching->comm, matching->parts);
    for (guint i = queues->len; i-- > 0;)
        advance(queues, i, count);
}

static void match_communicator(struct collective_matching *matching)
{
    GArray *queues = matching->queues;
    matching->has_passed_total = false;
    matching->began_in_step = true;
    for (guint i = 0; i < queues->len; i++)
        matching->began_in_step &= mpi_log_saw_start(matching->log, head(queues, i)->rank);
    while (queues->len) {
        uint32_t alone = 0;
        if (matching->comm && queues->len > 1) {
            gather_parts(matching);
            alone = find_straggler(matching);
        }
        if (alone == MPI_NONE) {
            match_heads(matching);
            continue;
        }
        const struct collective_place *place = head(queues, alone);
        matching->counts.unmatched_parts += place->part && time_range_contains(matching->range, place->time);
        advance(queues, alone, place->count);
    }
}

static int compare_places(const void *one, const void *other)
{
    const struct collective_place *first = one;
    const struct collective_place *second = other;
    if (first->comm != second->comm)
        return COMPARE(first->comm, second->comm);
    if (first->rank != second->rank)
        return COMPARE(first->rank, second->rank);
    return first->time != second->time ? COMPARE(first->time, second->time)
                                       : COMPARE(!first->total, !second->total);
}

/* Among what another thread only counted, a part's place is not known. */
static void settle_overlaps(const struct mpi_log *log, GArray *places)
{
    const struct counted_run *open = NULL;
    guint left = 0;
    for (guint i = 0; i < places->len; i++) {
        struct collective_place place = g_array_index(places, struct collective_place, i);
        if (open && (open->comm != place.comm || open->rank != place.rank))
            open = NULL;
        if (place.total && (!open || place.total->last > open->last))
            open = place.total;
        if (place.part && open && place.time < open->last) {
            if (mpi_log_call(log, place.part->posted_in)->location != open->location)
                place.part = NULL;
            else if (place.part->is_io_record)
                continue;
        }
        g_array_index(places, struct collective_place, left++) = place;
    }
    g_array_set_size(places, left);
}

static GArray *list_places(const struct mpi_log *log)
{
    GArray *places = g_array_sized_new(FALSE, FALSE, sizeof(struct collective_place), log->collectives->len);
    for (guint i = 0; i < log->collectives->len; i++) {
        const struct collective_part *part = &g_array_index(log->collectives, struct collective_part, i);
        g_array_append_val(places,
                           ((struct collective_place){part->comm, part->rank, part->started, 1, part, NULL}));
    }
    for (guint i = 0; i < log->counted->len; i++) {
        const struct counted_run *run = &g_array_index(log->counted, struct counted_run, i);
        if (run->operation == MESSAGES_COLLECTIVE)
            g_array_append_val(
                places, ((struct collective_place){run->comm, run->rank, run->since, run->count, NULL, run}));
    }
    g_array_sort(places, compare_places);
    settle_overlaps(log, places);
    return places;
}

struct collective_counts collectives_match(const struct mpi_log *log, struct time_range range,
                                           collective_found *found, void *self)
{
    g_autoptr(GArray) places = list_places(log);
    g_autoptr(GArray) queues = g_array_new(FALSE, FALSE, sizeof(struct member_queue));
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    struct collective_matching matching = {log, range, found, self, .queues = queues, .parts = parts};
    for (guint i = 0; i < places->len; i++) {
        struct collective_place *place = &g_array_index(places, struct collective_place, i);
        matching.comm = place->comm == MPI_NONE ? NULL : log->trace->comms->pdata[place->comm];
        if (matching.comm && (matching.comm->is_self || matching.comm->size == 1))
            continue;
        if (queues->len == 0 || place[-1].rank != place->rank)
            g_array_append_val(queues, ((struct member_queue){place, place}));
        g_array_index(queues, struct member_queue, queues->len - 1).end++;
        if (i + 1 == places->len || place[1].comm != place->comm)
            match_communicator(&matching);
    }
    return matching.counts;
}
