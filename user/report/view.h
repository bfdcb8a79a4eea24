/* A view reads an archive and yields one table. */
#pragma once

#include "base/table.h"
#include "trace/reader.h"
#include "trace/time_range.h"

struct view_options {
    struct time_range range;
    uint64_t interval_ns;   /* a row for each; 0 for totals */
    const char *by;         /* what the rows are; one of the view's `groupings` */
    int grouping;           /* its index there */
    const char *weight;     /* "time" or a counter; NULL for the sampled event */
    GPtrArray *functions;   /* patterns of the only ones to show; NULL for all */
    GPtrArray *source_dirs; /* or NULL */
    bool unfolds_mpi;       /* shows the functions inside the MPI library */
    size_t row_limit;       /* for a view whose first rows are not its top; 0 for none */
};

enum view_trait {
    VIEW_WEIGHS = 1 << 0,
    VIEW_PICKS_FUNCTIONS = 1 << 1,
    VIEW_SHOWS_SOURCE = 1 << 2,
    VIEW_BY_HOST = 1 << 3, /* is computed for each host by itself */
    VIEW_IGNORES_THREADS = 1 << 4,
    VIEW_FOLDS_MPI = 1 << 5,
    VIEW_OF_CODE = VIEW_WEIGHS | VIEW_PICKS_FUNCTIONS,
    VIEW_OF_MACHINES = VIEW_BY_HOST | VIEW_IGNORES_THREADS,
};

struct view {
    const char *name;
    /* The rows come sorted, the most important first. NULL on failure. */
    struct table *(*compute)(struct reader *reader, const struct view_options *options, GError **error);
    const char *const *groupings; /* the default first, and NULL last; or NULL for no choice */
    bool has_intervals;
    unsigned traits;
    size_t text_rows; /* how many people see by default; 0 for the usual */
};

/* The names of every feature's views, and NULL last. */
GPtrArray *view_names(void);
/* NULL for a name that is not among those. */
const struct view *view_find(const char *name);

/* Refuses options that the view does not take, and sets `by` and `grouping` from what was typed, if anything.
 */
bool view_complete_options(const struct view *view, struct view_options *options, GError **error);

/* The view's table, with a column `host` where it needs one. */
struct table *view_compute(const struct view *view, struct reader *reader, const struct view_options *options,
                           GError **error);
