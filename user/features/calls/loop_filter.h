/* The filters that must look ahead, `loops` and `blocks`: a pass over the journal's calls before the replay.
 */
#pragma once

#include "journal/reader.h"

/* A bit for each ENTRY_CALL_END on a stream of calls, in the order of the merge: whether to drop it. */
GArray *loop_filter_run(struct journal_reader *reader, uint32_t filters);

static inline bool loop_filter_drops(const GArray *dropped, uint64_t number)
{
    return dropped && number / CHAR_BIT < dropped->len &&
           (g_array_index(dropped, uint8_t, number / CHAR_BIT) >> number % CHAR_BIT & 1);
}
