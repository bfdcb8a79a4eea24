/* A view reads an archive and yields one table. To add one, define it and list it in `views`. */
#pragma once

#include "archive/reader.h"
#include "base/table.h"

/* Nanoseconds since the archive's start. `from` is inside, `to` is not. */
struct time_range {
    uint64_t from;
    uint64_t to;
};

#define WHOLE_ARCHIVE ((struct time_range){0, UINT64_MAX})

static inline bool time_range_contains(struct time_range range, uint64_t time)
{
    return time >= range.from && time < range.to;
}

struct view_options {
    struct time_range range;
};

struct view {
    const char *name;
    /* The rows come sorted, the most important first. NULL on failure. */
    struct table *(*compute)(struct reader *reader, const struct view_options *options, GError **error);
};

extern const struct view functions_view, processes_view;

/* The default first. Ends with NULL. */
extern const struct view *const views[];
