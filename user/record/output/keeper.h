/*
 * Holds a journal to its budget and its window while it is being written, and makes the flight recorder's
 * dumps. The work is done on a thread of its own, on the part that is already written.
 */
#pragma once

#include "journal/writer.h"
#include "record/output/journal_file.h"
#include "record/size_config.h"

struct keeper;

/* Under --in-memory, takes the room on the disk that the journal and the archive will need at the end. */
bool keeper_reserve(const struct size_config *config, const struct journal_file *file, GError **error);

/* With its journal, which goes to the file. Takes that over; without one, the journal is a passing one. NULL
 * on failure. */
struct keeper *keeper_new(const struct size_config *config, struct journal_file *file, GError **error);
struct journal *keeper_journal(const struct keeper *keeper);
/* Once the journal is whole; frees it too. Returns 0, or the errno that cut it short. */
int keeper_close(struct keeper *keeper);

void keeper_describe(const struct keeper *keeper, struct journal_stream *session);

/* What the kernel should send less of, since it would only be thinned. */
struct keeper_advice {
    unsigned halvings;
    uint64_t min_duration_ns;
};

/* Call it often. It does not wait. */
struct keeper_advice keeper_tend(struct keeper *keeper, uint64_t now);
/* Both want all streams flushed up to the same moment. */
bool keeper_is_due(const struct keeper *keeper, uint64_t now);
void keeper_compact(struct keeper *keeper);

/* Takes over the empty file, which is closed once it is a whole journal that ends at `time`. */
void keeper_dump(struct keeper *keeper, int file, uint64_t time);
bool keeper_is_dumping(const struct keeper *keeper);
bool keeper_is_working(const struct keeper *keeper);

/* The journal is about to end: gives up any compaction. */
void keeper_stop(struct keeper *keeper);
