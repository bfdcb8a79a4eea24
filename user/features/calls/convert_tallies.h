/* Calls that were counted and not kept, as the metrics filtered::calls and filtered::time. */
#pragma once

#include "features/calls/convert_io.h"

struct tally_replay;

struct tally_replay *tally_replay_new(struct timeline *timeline, struct io_replay *io);
void tally_replay_free(struct tally_replay *tallies);

/* Both add to the thread's totals for the interval: an ENTRY_CALL_TALLY, or one call that is dropped only
 * now. */
void tally_replay_read(struct tally_replay *tallies, struct timeline_thread *thread, uint32_t region,
                       const struct journal_entry *entry);
void tally_replay_drop(struct tally_replay *tallies, struct timeline_thread *thread, uint32_t region,
                       const struct journal_entry *call);

void tally_replay_end_thread(struct tally_replay *tallies, struct timeline_thread *thread);
