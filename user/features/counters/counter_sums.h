/* What an archive's counters and tracepoints add up to: in all, or by thread, process, function or CPU. */
#pragma once

#include "report/view.h"

enum counter_grouping {
    BY_TOTALS,
    BY_THREAD,
    BY_PROCESS,
    BY_FUNCTION,
    BY_CPU,
};

struct counted_event {
    char *name;
    const char *unit;  /* "#" for a plain count */
    const char *scope; /* NULL for one of threads */
    bool is_tracepoint;
};

struct counter_sum {
    double value;
    double covered_s;
    double missed_s; /* of that */
};

struct counter_row {
    const char *name;
    const char *binary;
    int64_t pid;
    int64_t tid;
    uint64_t samples;
    double covered_s;
    struct counter_sum sums[]; /* by event */
};

struct counter_sums {
    GArray *events;
    guint events_left_out; /* of a table that would be too wide */
    GPtrArray *rows;       /* one, for totals */
};

/* The strings last as long as the reader. On failure, clear it all the same. */
bool counter_sums_collect(struct counter_sums *sums, struct reader *reader, struct time_range range,
                          enum counter_grouping grouping, GError **error);
void counter_sums_clear(struct counter_sums *sums);

static inline const struct counted_event *counter_sums_event(const struct counter_sums *sums, guint index)
{
    return &g_array_index(sums->events, struct counted_event, index);
}
