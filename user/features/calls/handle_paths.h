/* The paths of I/O handles. Under --rotate, a call or tally may name one that an earlier journal was told of.
 */
#pragma once

#include "format/calls.h"
#include "journal/writer.h"

struct handle_paths;

/* Only with `remembers` can handle_paths_recall() do anything. Threads may share it. */
struct handle_paths *handle_paths_new(bool remembers);
void handle_paths_free(struct handle_paths *paths);

/* Between rounds. */
void handle_paths_begin_journal(struct handle_paths *paths);

void handle_paths_append(struct handle_paths *paths, const struct handle_record *record,
                         struct journal_stream *stream);
void handle_paths_recall(struct handle_paths *paths, uint64_t handle, uint64_t time,
                         struct journal_stream *stream);
