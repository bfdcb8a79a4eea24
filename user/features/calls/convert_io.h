/* I/O calls as OTF2's I/O records. */
#pragma once

#include "convert/timeline.h"
#include "format/calls.h"

struct io_replay {
    struct timeline *timeline;
    struct pair_map handles; /* by the journal's numbers */
    uint64_t operations;
};

/* What an open call has begun. All zeros is nothing. */
struct io_in_flight {
    uint64_t matching;
    uint32_t count;
    uint32_t handles[2];
};

void io_replay_clear(struct io_replay *io);
void io_replay_read_handle(struct io_replay *io, const struct journal_entry *entry);

/* The archive's handle for the journal's, or one without a name. */
uint32_t io_replay_handle(struct io_replay *io, uint64_t number);

/* Just after the call's Enter, and just before its Leave. `words` are IO_WORDS. */
void io_replay_begin(struct io_replay *io, struct timeline_thread *thread, uint64_t time,
                     const uint64_t *words, struct io_in_flight *flight);
void io_replay_end(struct io_replay *io, struct timeline_thread *thread, const uint64_t *words,
                   int64_t result, struct io_in_flight *flight);
void io_replay_cancel(struct io_replay *io, struct timeline_thread *thread,
                      const struct io_in_flight *flight);
