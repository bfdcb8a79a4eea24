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

struct board;

struct board *board_new(const struct record_config *config, uint64_t start);
void board_free(struct board *board);

/* Every piece comes to both, in order. Names may be read ahead of the events. */
void board_read_names(struct board *board, const GByteArray *piece);
/* The piece holds all that happened up to `until`, and nothing later. */
void board_read_events(struct board *board, const GByteArray *piece, uint64_t until);

/* What was read since the last picture. */
struct picture board_take_picture(struct board *board);
