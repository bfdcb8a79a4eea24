/* The selected locations as viewers list them: ranks first and in order, and a process's threads together. */
#pragma once

#include "trace/reader.h"

#define NO_ROW UINT32_MAX

struct row_group {
    const struct trace_location *leader;
    uint32_t first_row;
    uint32_t row_count;
};

struct export_rows {
    GPtrArray *locations;
    GArray *groups;
    uint32_t *row_of;   /* by a location's index; NO_ROW for one that is left out */
    uint32_t *group_of; /* by row */
};

/* Reads the events if the selection names processes or threads. Clear it even after a failure. */
bool rows_list(struct export_rows *rows, struct reader *reader, bool with_devices, GError **error);
void rows_clear(struct export_rows *rows);

static inline const struct row_group *rows_group(const struct export_rows *rows, uint32_t group)
{
    return &g_array_index(rows->groups, struct row_group, group);
}

/* "rank 3: NAME on HOST", with whichever of the two tells it from others. */
char *rows_title(const struct trace *trace, const struct trace_location *location, const char *name);
