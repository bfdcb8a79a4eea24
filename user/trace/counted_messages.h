/* Pairs the messages of those channels of which some are only counted. */
#pragma once

#include "trace/mpi_log.h"

/*
 * A total holds the places of its messages in their channel's order, so the kept ends around it still pair.
 * Past a total of mixed peers or tags, no place is certain and nothing is paired.
 *
 * The log's ends must be as messages_sort() leaves them. Sets `is_among_counted` in every end of such a
 * channel, and `partner` or `lacks_only_record` where either applies.
 */
void counted_messages_pair(struct mpi_log *log, const struct pairing *pairing);
