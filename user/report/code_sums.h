/* A profile summed by function, line, binary or any other key, and the columns that show such sums. */
#pragma once

#include "report/profile.h"

struct code_sum {
    const struct trace_context *example; /* one that has the key */
    struct cost self;
    struct cost total; /* of the samples with the key anywhere in their stack, each once */
    uint32_t open_frames;
};

struct code_key {
    uint64_t wide;
    uint32_t narrow;
};

/* False for a context that adds to no sum. */
typedef bool (*code_key_finder)(const struct profile *profile, const struct trace_context *context,
                                struct code_key *key);

/* Of struct code_sum, one for each key that was sampled. */
GArray *code_sums_by(const struct profile *profile, code_key_finder find_key);

/* Those that --function lets through. */
bool code_key_of_function(const struct profile *profile, const struct trace_context *context,
                          struct code_key *key);
bool code_key_of_binary(const struct profile *profile, const struct trace_context *context,
                        struct code_key *key);
bool code_key_of_line(const struct profile *profile, const struct trace_context *context,
                      struct code_key *key);

/* self_s, total_s, self_pct, total_pct and samples. */
enum {
    COST_SELF_S,
    COST_TOTAL_S,
    COST_SELF_PCT,
    COST_TOTAL_PCT,
    COST_SAMPLES,
    COST_COLUMNS,
    EVENT_COLUMNS = 2, /* self_events and total_events, which end a table and are there only with an event */
};

void cost_add_columns(struct table *table);
void cost_add_event_columns(struct table *table, const struct profile *profile);

/* Fills the cost columns from `first` on and the event columns, and adds the row. `cells` has room for all.
 */
void cost_add_row(struct table *table, struct cell *cells, size_t first, const struct profile *profile,
                  const struct code_sum *sum);

struct cell cost_seconds(const struct profile *profile, const struct cost *cost);
struct cell cost_share(const struct profile *profile, const struct cost *part, const struct cost *whole);
struct cell cost_events(const struct profile *profile, const struct cost *cost);
struct column cost_event_column(const struct profile *profile, const char *name);

static inline struct cell text_or_empty(const char *text)
{
    return text && *text ? CELL_TEXT(text) : CELL_EMPTY;
}

/* A view's `compute`, given how to make its table. That table's caption, if any, follows the usual one. */
struct table *code_view_compute(struct reader *reader, const struct view_options *options,
                                struct table *(*tabulate)(const struct profile *,
                                                          const struct view_options *),
                                GError **error);

/* A sample in a probed function itself has the call's context, which is at no line or address. */
void code_warn_of_probed_samples(const struct profile *profile);
