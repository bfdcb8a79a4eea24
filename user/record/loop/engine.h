/* Everything between the kernel and a journal: BPF, perf events, rings, mappings and the symbol writer. */
#pragma once

#include "record/output/journal_file.h"
#include "record/tracer.h"

struct engine;

/* Finds the tasks in scope and follows them, but records nothing yet. NULL on failure. */
struct engine *engine_new(const struct record_config *config, const struct tracer_scope *scope,
                          GError **error);
void engine_free(struct engine *engine);

/* One more command, still held before its exec. Let it go once nothing is attaching, and only then admit the
 * next. Takes BPF. */
bool engine_admit(struct engine *engine, uint32_t pid, GError **error);
bool engine_is_attaching(const struct engine *engine);

/* An epoll descriptor, readable when a round is urgent; engine_round() resets it. */
int engine_descriptor(const struct engine *engine);

/* Starts recording into the empty file, which it takes over. A journal in progress ends at the same instant.
 */
bool engine_begin_journal(struct engine *engine, struct journal_file *file, GError **error);

/* With NULL for that file, the journal passes through these instead. A cut returns the time that all blocks
 * so far reach to. The names for their frames follow a little later. */
uint64_t engine_cut_journal(struct engine *engine);
bool engine_has_journalled_names(const struct engine *engine);
GByteArray *engine_take_journal(struct engine *engine);

/* Has the journal so far copied into the empty file, which it takes over. One at a time. */
void engine_dump(struct engine *engine, int file);

/* Moves all that has happened so far into the journal. Returns the nanoseconds until the next round is due.
 */
uint64_t engine_round(struct engine *engine);

/* Stops recording and closes the journal. Returns 0, or the errno that cut it short. */
int engine_end_journal(struct engine *engine);

struct engine_progress {
    uint64_t samples;
    uint64_t lost;
    uint64_t journal_bytes;
    unsigned threads;
    int journal_error;
    bool closing; /* the previous journal is not yet whole */
    bool dumping;
    bool lets_cpus_sleep;
};

struct engine_progress engine_progress(const struct engine *engine);
