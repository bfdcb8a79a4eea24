/* What each thread, process or rank did: its states, its turns on the CPUs and its samples. */
#pragma once

#include "report/profile.h"

enum worker_unit {
    WORKERS_ARE_THREADS,
    WORKERS_ARE_PROCESSES,
    WORKERS_ARE_RANKS,
};

/* Small, since each of many threads may have thousands. */
struct function_cost {
    uint32_t region;
    uint32_t samples;
    double weight;
};

/* Good only for profile_weight() and its samples. */
static inline struct cost function_cost_expand(const struct function_cost *function)
{
    return (struct cost){
        .seconds = function->weight, .events = function->weight, .samples = function->samples};
}

struct worker {
    struct trace_thread identity; /* of its first thread */
    const struct trace_location *location;
    struct time_range life;                /* within the range */
    uint64_t spent_ns[THREAD_STATE_COUNT]; /* of a rank, without the waits of its idle threads */
    struct cell cpu_s;                     /* as in the view `processes` */
    bool is_scattered; /* over CPUs' locations, where the time between its turns is not known */

    uint64_t switches; /* off a CPU */
    uint64_t preemptions;
    uint64_t wakeups;
    uint64_t migrations;
    uint64_t delays;     /* stays in a run queue */
    uint64_t delayed_ns; /* of those alone, without what --max-size folded */
    struct time_range longest_delay;

    struct cost sampled;
    struct function_cost top;
    GArray *functions; /* of struct function_cost, the heaviest only; NULL without `labels` */
};

/*
 * The workers that lived in the range, in the archive's order; NULL on failure. Reads the profile on the way.
 * `labels` gives for each context the region that its samples count for; NULL for its own, and only the top.
 */
GPtrArray *worker_sums_read(struct reader *reader, struct profile *profile, struct time_range range,
                            enum worker_unit unit, const uint32_t *labels, GError **error);

enum {
    WORKER_COLUMNS_MAX = 5
};

/* command, pid, tid unless the unit is larger, rank and host; people see the last two only where they differ.
 */
void worker_add_columns(struct table *table, const struct trace *trace, enum worker_unit unit);
/* Returns the cell after them. */
struct cell *worker_fill_cells(struct cell *cells, const struct trace_thread *thread,
                               const struct trace_location *location, enum worker_unit unit);

static inline struct cell number_or_empty(int64_t number)
{
    return number == TRACE_ABSENT ? CELL_EMPTY : CELL_INTEGER(number);
}

static inline struct cell seconds_cell(uint64_t nanoseconds)
{
    return CELL_REAL((double)nanoseconds / 1e9);
}
