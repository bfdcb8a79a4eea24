#include "trace/peer_balance.h"

#include "base/compare.h"

/* Sends count from their earliest time and receives from their latest, so that a balance of 0 is certain. */
struct balance_step {
    uint32_t comm;
    int32_t sender;
    int32_t receiver;
    uint64_t time;
    int64_t change;          /* negative for receives */
    struct message_end *end; /* either this or the next is NULL */
    struct counted_run *total;
};

struct peer_balance {
    const struct mpi_log *log;
    GArray *steps;
    bool is_vague; /* some totals or receives have no peer, so counts cannot be compared */
};

static void add_total(struct peer_balance *balance, struct counted_run *run)
{
    struct balance_step step = {run->comm, run->rank, run->peer, run->since, (int64_t)run->count, NULL, run};
    if (run->operation == MESSAGES_RECEIVED)
        step = (struct balance_step){run->comm, run->peer, run->rank, run->last, -(int64_t)run->count,
                                     NULL,      run};
    if (run->comm == MPI_NONE || run->peer < 0)
        balance->is_vague = true;
    else
        g_array_append_val(balance->steps, step);
}

static void add_ends(struct peer_balance *balance, GArray *ends, int64_t change)
{
    for (guint i = 0; i < ends->len; i++) {
        struct message_end *end = &g_array_index(ends, struct message_end, i);
        if (end->is_cancelled || end->is_unseen)
            continue;
        struct balance_step step = {end->comm, end->sender, end->receiver, end->time, change, end, NULL};
        if (message_end_is_whole(end))
            g_array_append_val(balance->steps, step);
        else
            balance->is_vague |= end->completed_in != MPI_NONE;
    }
}

static int compare_peers(const struct balance_step *first, const struct balance_step *second)
{
    if (first->comm != second->comm)
        return COMPARE(first->comm, second->comm);
    return first->sender != second->sender ? COMPARE(first->sender, second->sender)
                                           : COMPARE(first->receiver, second->receiver);
}

static int compare_steps(const void *one, const void *other)
{
    const struct balance_step *first = one;
    const struct balance_step *second = other;
    int order = compare_peers(first, second);
    order = order ? order : COMPARE(first->time, second->time);
    return order ? order : COMPARE(second->change, first->change);
}

static void for_each_pair(const struct peer_balance *balance,
                          void (*visit)(const struct mpi_log *log, const struct balance_step *steps,
                                        guint count))
{
    for (guint next = 0; next < balance->steps->len;) {
        const struct balance_step *first = &g_array_index(balance->steps, struct balance_step, next);
        guint count = 0;
        for (; next < balance->steps->len && compare_peers(first, first + count) == 0; next++)
            count++;
        visit(balance->log, first, count);
    }
}

static const char *host_of(const struct mpi_log *log, const struct balance_step *step)
{
    uint32_t location =
        step->total ? step->total->location : mpi_log_call(log, step->end->posted_in)->location;
    return ((const struct trace_location *)log->trace->locations->pdata[location])->host;
}

static bool mixes_tags(const struct balance_step *step)
{
    return step->total && step->total->tag < 0;
}

static void number_eras(const struct mpi_log *log, const struct balance_step *steps, guint count)
{
    uint16_t era = 0;
    bool shares_clock = true;
    for (guint i = 0; i < count; i++) {
        era |= mixes_tags(&steps[i]);
        shares_clock &= host_of(log, &steps[i]) == host_of(log, steps);
    }
    int64_t under_way = 0;
    bool is_mixed = false;
    for (guint i = 0; era && i < count; i++) {
        *(steps[i].total ? &steps[i].total->era : &steps[i].end->era) = era;
        under_way += steps[i].change;
        is_mixed |= mixes_tags(&steps[i]);
        /* More receives than sends: records were lost. */
        shares_clock &= under_way >= 0;
        if (is_mixed && under_way == 0 && shares_clock && era < UINT16_MAX) {
            era++;
            is_mixed = false;
        }
    }
}

struct peer_balance *peer_balance_new(struct mpi_log *log)
{
    struct peer_balance *balance = g_new(struct peer_balance, 1);
    *balance = (struct peer_balance){log, g_array_new(FALSE, FALSE, sizeof(struct balance_step)), false};
    for (guint i = 0; i < log->counted->len; i++)
        if (g_array_index(log->counted, struct counted_run, i).operation != MESSAGES_COLLECTIVE)
            add_total(balance, &g_array_index(log->counted, struct counted_run, i));
    if (balance->steps->len) {
        add_ends(balance, log->sends, 1);
        add_ends(balance, log->receives, -1);
    }
    g_array_sort(balance->steps, compare_steps);
    for_each_pair(balance, number_eras);
    return balance;
}

static uint64_t count_unmatched(const struct balance_step *step)
{
    return step->total ? step->total->unmatched : message_end_is_unmatched(step->end);
}

/* Of the ends that may be it, the last are taken for the surplus. */
static void place_surplus(const struct mpi_log *log, const struct balance_step *steps, guint count)
{
    if (!mpi_log_saw_start(log, steps->sender) || !mpi_log_saw_start(log, steps->receiver))
        return;
    int64_t surplus = 0;
    for (guint i = 0; i < count; i++)
        surplus += steps[i].change - (steps[i].change > 0 ? 1 : -1) * (int64_t)count_unmatched(&steps[i]);
    uint64_t left = (uint64_t)ABS(surplus);
    for (guint i = count; left && i-- > 0;) {
        const struct balance_step *step = &steps[i];
        if ((step->change > 0) != (surplus > 0))
            continue;
        if (step->total) {
            uint64_t taken = MIN(left, step->total->count - step->total->unmatched);
            step->total->unmatched += taken;
            left -= taken;
        } else if (step->end->lacks_only_record) {
            step->end->lacks_only_record = false;
            left--;
        }
    }
}

void peer_balance_find_unmatched(const struct peer_balance *balance)
{
    if (!balance->is_vague)
        for_each_pair(balance, place_surplus);
}

void peer_balance_free(struct peer_balance *balance)
{
    g_array_unref(balance->steps);
    g_free(balance);
}
