/* Appending to a journal. Each stream belongs to one thread at a time; any number may share a journal. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "format/entries.h"
#include "journal/store.h"

struct journal;
struct journal_stream;

/* Takes over the descriptor of an empty file. */
struct journal *journal_new(int file);
struct journal *journal_new_in(struct journal_store store);
/* One that is kept nowhere: its blocks wait in memory until they are taken. */
struct journal *journal_new_passing(void);
bool journal_is_passing(const struct journal *journal);
GByteArray *journal_take(struct journal *journal);
/* Its streams must be gone. */
void journal_free(struct journal *journal);

/* 0, or the errno of the first failed write. Nothing is written after that. */
int journal_error(struct journal *journal);
uint64_t journal_size(struct journal *journal);
/* Waits until what has been flushed would survive a power cut. */
void journal_sync(struct journal *journal);
uint64_t journal_sync_count(struct journal *journal);
void journal_fail(struct journal *journal, int error_number);

/* What has been written so far. It can be read until the journal's start is replaced. */
struct journal_store journal_snapshot(struct journal *journal);
void journal_append_from(struct journal *journal, const struct journal_store *store, uint64_t from,
                         uint64_t to);
/*
 * Appends all but the journal's first `bytes` to `start`, and then swaps where the two are stored. Writers
 * wait only for the last few blocks. Returns 0, or an errno and swaps nothing.
 */
int journal_replace_start(struct journal *journal, uint64_t bytes, struct journal *start);

struct journal_stream *journal_stream_new(struct journal *journal, enum stream_class class, uint32_t cpu);
/* Flushes it. */
void journal_stream_free(struct journal_stream *stream);

/* Overlong texts are cut. */
void journal_append(struct journal_stream *stream, const struct journal_entry *entry);
void journal_flush(struct journal_stream *stream);
/*
 * The same, for entries that nothing can be recovered without. The block is written again each time that the
 * journal has grown a lot, so they must bear being read several times. A journal has one such block.
 */
void journal_flush_vital(struct journal_stream *stream);

/* Flushes it, and appends its later blocks to `copy` as well, until that is NULL. */
void journal_stream_copy_blocks(struct journal_stream *stream, GByteArray *copy);
/* Blocks that were copied from any journal. */
void journal_append_blocks(struct journal *journal, const GByteArray *blocks);

/* Whether the next entry starts a block, and so must not refer to an earlier one. */
bool journal_stream_is_fresh(const struct journal_stream *stream);
