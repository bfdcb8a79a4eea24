/*
 * Holds a journal to its budget and its window while it is being written, and makes the flight recorder's
 * dumps. The work is done on a thread of its own, on the part that is already written.
 */
#pragma once

#include "journal/writer.h"
#include "record/output/journal_file.h"
#include "record/size_config.h"

struct size_limiter;

/* Under --in-memory, takes the room on the disk that the journal and the archive will need at the end. */
bool size_limiter_reserve(const struct size_config *config, const struct journal_file *file, GError **error);

/* With its journal, which goes to the file. Takes that over; without one, the journal is a passing one. NULL
 * on failure. */
struct size_limiter *size_limiter_new(const struct size_config *config, struct journal_file *file,
                                      GError **error);
struct journal *size_limiter_journal(const struct size_limiter *limiter);
/* Once the journal is whole; frees it too. Returns 0, or the errno that cut it short. */
int size_limiter_close(struct size_limiter *limiter);

void size_limiter_describe(const struct size_limiter *limiter, struct journal_stream *session);

/* What the kernel should send less of, since it would only be thinned. */
struct size_limiter_advice {
    unsigned halvings;
    uint64_t min_duration_ns;
};

/* Call it often. It does not wait. */
struct size_limiter_advice size_limiter_tend(struct size_limiter *limiter, uint64_t now);
/* Both want all streams flushed up to the same moment. */
bool size_limiter_is_due(const struct size_limiter *limiter, uint64_t now);
void size_limiter_compact(struct size_limiter *limiter);

/* Takes over the empty file, which is closed once it is a whole journal that ends at `time`. */
void size_limiter_dump(struct size_limiter *limiter, int file, uint64_t time);
bool size_limiter_is_dumping(const struct size_limiter *limiter);
bool size_limiter_is_working(const struct size_limiter *limiter);

/* The journal is about to end: gives up any compaction. */
void size_limiter_stop(struct size_limiter *limiter);
