/* A table of --sysstat as a view's rows: one for each CPU, device or mount, in each interval. */
#pragma once

#include "features/sysstat/stat_figures.h"

struct stat_report {
    const char *title;
    const struct stat_table *table;
    const char *subject; /* the column that names a row; NULL for the host's */
    const struct stat_column *columns;
    uint64_t weight; /* the members by which totals are sorted; 0 for by name */
};

/* There is a report for each of the view's `groupings`, in their order; or one, where that is NULL. */
struct table *stat_report_compute(const struct stat_report *reports, struct reader *reader,
                                  const struct view_options *options, GError **error);
