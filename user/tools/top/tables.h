/* From the pieces of a running journal to the tables of `top`. */
#pragma once

#include "record/config.h"
#include "tools/top/threads.h"

enum function_column {
    FUNCTIONS_FUNCTION,
    FUNCTIONS_SELF_PCT,
    FUNCTIONS_TOTAL_PCT,
    FUNCTIONS_SELF_EVER,
    FUNCTIONS_BINARY,
    FUNCTIONS_COLUMNS
};

enum top_view {
    TOP_FUNCTIONS,
    TOP_THREADS,
    TOP_VIEWS
};

/* One interval. In both tables the first column is a function's name, still mangled. */
struct picture {
    char *headline;
    char *notice; /* the latest, or NULL */
    struct table *tables[TOP_VIEWS];
};

void picture_clear(struct picture *picture);

struct top_tables;

struct top_tables *top_tables_new(const struct record_config *config, uint64_t start);
void top_tables_free(struct top_tables *tables);

/* Every piece comes to both, in order. Names may be read ahead of the events. */
void top_tables_read_names(struct top_tables *tables, const GByteArray *piece);
/* The piece holds all that happened up to `until`, and nothing later. */
void top_tables_read_events(struct top_tables *tables, const GByteArray *piece, uint64_t until);

/* What was read since the last picture. */
struct picture top_tables_take_picture(struct top_tables *tables);
