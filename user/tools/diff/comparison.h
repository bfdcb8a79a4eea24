/* Two profiles side by side, and which of their differences exceed sampling noise. */
#pragma once

#include "report/view.h"

enum side {
    SIDE_A,
    SIDE_B,
    SIDE_COUNT,
};

enum compared_unit {
    COMPARE_FUNCTIONS,
    COMPARE_BINARIES,
    COMPARE_LINES,
};

struct comparison_options {
    enum compared_unit unit;
    bool with_callees;
    bool unfolds_mpi;
    bool by_shares;       /* B is scaled to A's total */
    const char *weight;   /* this and the next as in struct view_options */
    GPtrArray *functions; /* each need only be on one side */
    struct time_range ranges[SIDE_COUNT];
};

/* The largest increase that exceeds the noise, of a row or of the whole. */
struct growth {
    char *name;    /* for g_free; NULL when nothing grew */
    double amount; /* in seconds if `is_time`, otherwise in events */
    double pct;    /* of A's total */
    bool is_time;
};

/* The rows that exceed the noise come first, each kind by the size of its change. NULL on failure. */
struct table *comparison_compute(struct reader *const readers[SIDE_COUNT],
                                 const struct comparison_options *options, struct growth *growth,
                                 GError **error);
