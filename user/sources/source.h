/* A source of records: BPF programs that fill one class of ring, and the code that turns those into entries.
 */
#pragma once

#include "journal/writer.h"
#include "sources/config.h"
#include "stacks/locator.h"

struct tracer_bpf;

struct source_setup {
    const struct record_config *config;
    struct tracer_bpf *bpf; /* opened and not yet loaded; no program is chosen */
    const struct processes *processes;
    unsigned cpu_count; /* the highest CPU number, plus one */
};

/* Where a record was found, and what the consuming thread has at hand. */
struct delivery {
    unsigned cpu;
    struct journal_stream *stream;
    struct locator *locator;
    struct stack *stack;
    uint64_t *fields; /* room for ENTRY_FIELDS_MAX */
};

/* The first two functions and `consume` are required. */
struct source {
    enum ring_class ring;
    enum stream_class stream;
    enum gap_cause overflow;

    /* The largest record that it can send; 0 when the configuration does not ask for this source. */
    size_t (*largest_record)(const struct record_config *config);
    /* Chooses its programs and sizes its maps. Returns the state that the others get. */
    void *(*create)(const struct source_setup *setup);
    void (*destroy)(void *state);

    /* Also after a CPU has come back. Perf's own reports are to go to the event `side_band`. */
    bool (*attach_cpu)(void *state, unsigned cpu, int side_band, GError **error);
    void (*detach_cpu)(void *state, unsigned cpu);
    void (*set_enabled)(void *state, bool enabled);

    /* What conversion must know about it, at the start of each journal. */
    void (*describe)(void *state, struct journal_stream *session);
    /* On several threads at once, but on one at a time for each CPU. */
    void (*consume)(void *state, const struct record_header *record, const struct delivery *delivery);
    /* Between rounds of consuming. */
    void (*tidy)(void *state, uint64_t now);
};

extern const struct source sched_source;
extern const struct source samples_source;

/* Ends with NULL. */
extern const struct source *const sources[];
