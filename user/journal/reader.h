/* Reading a journal, which may be cut short or damaged anywhere. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "journal/writer.h"

struct journal_reader;

/* Finds the sound blocks. Borrows the descriptor. */
struct journal_reader *journal_reader_new(int file, GError **error);
struct journal_reader *journal_reader_new_in(struct journal_store store, GError **error);
void journal_reader_free(struct journal_reader *reader);

/* Bytes that belong to no sound block. A last block that a crash cut short is not damage. */
uint64_t journal_reader_damaged_bytes(const struct journal_reader *reader);

/* Where each damaged stretch starts, in order. */
const GArray *journal_reader_damaged_offsets(const struct journal_reader *reader);

/* The entry lasts only for the call. Return false to stop. */
typedef bool (*entry_visitor)(void *context, const struct journal_entry *entry);

/* May overwrite and shorten the fields of one block's samples. Runs on several threads, ahead of the merge.
 */
typedef void (*block_digest)(void *context, struct journal_entry *samples, size_t count);

/* From now on, the streams of samples give only their samples, as the digest leaves them. */
void journal_reader_digest_samples(struct journal_reader *reader, block_digest digest, void *context);

#define STREAMS_OF(class) (1U << (class))

/* Visits the entries of the chosen classes of streams, merged by time. False when the visitor stopped it. */
bool journal_reader_merge(struct journal_reader *reader, unsigned classes, entry_visitor visit,
                          void *context);

/* The same, for a look ahead: damage that it meets is left for the merge to count. */
void journal_reader_preview(struct journal_reader *reader, unsigned classes, entry_visitor visit,
                            void *context);

/* Forgets the digest, and the damage that merges have met, so that reading can start over. */
void journal_reader_rewind(struct journal_reader *reader);

/* How far the current merge has come, from 0 to 1. */
double journal_reader_progress(const struct journal_reader *reader);

/* Appends the blocks of a class of streams as they are, unless `out` is NULL. Returns their bytes. */
uint64_t journal_reader_copy(struct journal_reader *reader, enum stream_class class, struct journal *out);
