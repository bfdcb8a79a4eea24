/* Which part of an archive to read. A thread must match one entry of every list that is given. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum select_by {
    SELECT_PROCESS,
    SELECT_THREAD,
    SELECT_RANK,
    SELECT_HOST,
    SELECT_BY_COUNT,
};

/* All zeros selects everything. */
struct trace_selection {
    GArray *lists[SELECT_BY_COUNT];
};

/* Adds a list with commas: numbers, ranges such as 0-3, and (but for ranks) names with * and ?. */
bool trace_selection_add(struct trace_selection *selection, enum select_by by, const char *list,
                         GError **error);
void trace_selection_clear(struct trace_selection *selection);

/* True where there is no such list. `number` may be negative and `name` NULL, for none. */
bool trace_selection_matches(const struct trace_selection *selection, enum select_by by, int64_t number,
                             const char *name);

/* The first entry that trace_selection_matches() has tried and never found to match, as typed; or NULL. */
const char *trace_selection_find_unmatched(const struct trace_selection *selection, enum select_by by);

/* Whether it names processes, threads or ranks. */
bool trace_selection_picks_threads(const struct trace_selection *selection);
