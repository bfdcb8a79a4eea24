#include "trace/message_matching.h"

#include <inttypes.h>

#include "trace/counted_messages.h"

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

struct message_counts messages_match(struct mpi_log *log, struct time_range range)
{
    const struct pairing pairing = {log, was_sent_in_time, began_earlier};
    messages_sort(log->sends, log->receives);
    counted_messages_pair(log, &pairing);
    messages_pair_sorted(log->sends, log->receives, &pairing);
    struct message_counts counts = {0};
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
    if (counts.unpaired)
        g_string_append_printf(text, "; %" PRIu64 " %s left unpaired among those only counted",
                               counts.unpaired,
                               counts.unpaired == 1 ? "send or receive is" : "sends and receives are");
}
