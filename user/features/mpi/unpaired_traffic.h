/* What went from rank to rank without two ends to pair: sends that were only counted, and one-sided
 * transfers. */
#pragma once

#include "trace/reader.h"
#include "trace/time_range.h"

/* The data goes from `sender` to `receiver`, so the target of a get is its sender. */
struct unpaired_traffic {
    int32_t sender; /* world ranks; these two and the tag may be TRACE_ABSENT */
    int32_t receiver;
    int32_t tag;
    const struct trace_comm *comm; /* may be NULL */
    uint64_t messages;
    uint64_t bytes;
    bool is_counted;
    bool is_one_sided;
};

/* Of the selected threads, within the range. Fails as reader_visit(). */
bool unpaired_traffic_read(struct reader *reader, struct time_range range,
                           void (*take)(void *self, const struct unpaired_traffic *traffic), void *self,
                           GError **error);
