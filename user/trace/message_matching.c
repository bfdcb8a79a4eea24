#include "trace/message_matching.h"

#include <inttypes.h>
#include <string.h>

#include "trace/counted_messages.h"
#include "trace/peer_balance.h"

static const struct message_end *end_at(const GArray *ends, uint32_t index)
{
    return &g_array_index(ends, struct message_end, index);
}

/* No message arrives before it is sent; but between hosts the clocks cannot tell. */
static bool was_sent_in_time(const void *log, const struct message_end *send,
                             const struct message_end *receive)
{
    return mpi_log_call(log, send->posted_in)->enter <= receive->time ||
           !mpi_log_shares_clock(log, send->posted_in, receive->completed_in);
}

static bool began_earlier(const void *log, int32_t rank)
{
    return !mpi_log_saw_start(log, rank);
}

bool message_end_counts(const struct mpi_log *log, const struct message_end *end, struct time_range range)
{
    return !end->is_cancelled && !end->is_unseen && mpi_log_call(log, end->posted_in)->is_selected &&
           time_range_contains(range, end->time);
}

bool counted_run_counts(const struct counted_run *run, struct time_range range)
{
    return run->is_selected && time_range_contains(range, run->last);
}

/* By rank, for g_free. */
static bool *find_absent_ranks(const struct trace *trace)
{
    bool *is_absent = memset(g_new(bool, trace->rank_count + 1), true, trace->rank_count + 1);
    for (guint i = 0; i < trace->locations->len; i++) {
        const struct trace_location *location = trace->locations->pdata[i];
        if (location->event_count && (uint32_t)location->rank < trace->rank_count)
            is_absent[location->rank] = false;
    }
    return is_absent;
}

static uint64_t count_with_absent(const struct mpi_log *log, struct time_range range)
{
    bool *is_absent = find_absent_ranks(log->trace);
    uint64_t count = 0;
    for (guint i = 0; i < log->sends->len + log->receives->len; i++) {
        bool is_send = i < log->sends->len;
        const struct message_end *end =
            is_send ? end_at(log->sends, i) : end_at(log->receives, i - log->sends->len);
        uint32_t peer = (uint32_t)(is_send ? end->receiver : end->sender);
        count += peer < log->trace->rank_count && is_absent[peer] && message_end_is_unmatched(end) &&
                 message_end_counts(log, end, range);
    }
    g_free(is_absent);
    return count;
}

/* Where the peer was not seen from its start, or at all, its side is not known to be short. */
static void count_totals(struct mpi_log *log, struct time_range range, struct message_counts *counts)
{
    for (guint i = 0; i < log->counted->len; i++) {
        struct counted_run *run = &g_array_index(log->counted, struct counted_run, i);
        if (run->peer < 0 || !mpi_log_saw_start(log, run->peer) || !mpi_log_saw_start(log, run->rank))
            run->unmatched = 0;
        if (counted_run_counts(run, range))
            *(run->operation == MESSAGES_SENT ? &counts->unmatched_sends : &counts->unmatched_receives) +=
                run->unmatched;
    }
}

struct message_counts messages_match(struct mpi_log *log, struct time_range range)
{
    const struct pairing pairing = {log, was_sent_in_time, began_earlier};
    messages_sort(log->sends, log->receives);
    struct peer_balance *balance = peer_balance_new(log);
    counted_messages_pair(log, &pairing);
    messages_pair_sorted(log->sends, log->receives, &pairing);
    peer_balance_find_unmatched(balance);
    peer_balance_free(balance);
    struct message_counts counts = {.with_absent_ranks = count_with_absent(log, range)};
    count_totals(log, range, &counts);
    for (guint i = 0; i < log->sends->len; i++) {
        const struct message_end *send = end_at(log->sends, i);
        bool is_counted = message_end_counts(log, send, range);
        counts.sends += is_counted;
        counts.unmatched_sends += is_counted && message_end_is_unmatched(send);
        counts.unpaired += is_counted && send->lacks_only_record;
    }
    for (guint i = 0; i < log->receives->len; i++) {
        const struct message_end *receive = end_at(log->receives, i);
        bool is_counted = message_end_counts(log, receive, range);
        counts.unmatched_receives += is_counted && message_end_is_unmatched(receive);
        counts.unpaired += is_counted && receive->lacks_only_record;
    }
    return counts;
}

void message_counts_describe(GString *text, struct message_counts counts)
{
    if (counts.unmatched_sends || counts.unmatched_receives)
        g_string_append_printf(text, "; %" PRIu64 " send%s and %" PRIu64 " receive%s are unmatched",
                               counts.unmatched_sends, counts.unmatched_sends == 1 ? "" : "s",
                               counts.unmatched_receives, counts.unmatched_receives == 1 ? "" : "s");
    if (counts.with_absent_ranks)
        g_string_append_printf(text, ", %" PRIu64 " of them with ranks that were not recorded",
                               counts.with_absent_ranks);
    if (counts.unpaired)
        g_string_append_printf(text, "; %" PRIu64 " %s left unpaired among those only counted",
                               counts.unpaired,
                               counts.unpaired == 1 ? "send or receive is" : "sends and receives are");
}
