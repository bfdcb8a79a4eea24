/* From the metrics of one table of --sysstat to the figures that sysstat's tools print. */
#pragma once

#include "features/sysstat/tables.h"
#include "report/interval_sums.h"

/* From one reading of a metric to its next. */
struct stat_step {
    bool is_first; /* so the counters are taken from zero, and the stretch is an instant */
    bool has_counted;
    struct time_range stretch;
    double values[STAT_MEMBERS_MAX]; /* what counters added, and the levels at its end; NAN when absent */
};

struct stat_follower {
    const struct stat_table *table;
    GHashTable *layouts; /* by class: which of its members is which of the table's */
    GPtrArray *previous; /* by metric */
};

void stat_follower_init(struct stat_follower *follower, const struct stat_table *table,
                        const struct trace *trace);
void stat_follower_clear(struct stat_follower *follower);
/* False for a metric that is not the table's. */
bool stat_follower_step(struct stat_follower *follower, uint64_t time, const struct trace_metric *metric,
                        const double *values, struct stat_step *step);

void stat_step_add(const struct stat_step *step, const struct stat_table *table, struct interval_sums *sums,
                   uint32_t row);

/* A list ends with a row that has no name. */
struct stat_column {
    const char *name;
    const char *heading; /* sysstat's own, where it has one; NULL keeps it out of text */
    enum {
        FIGURE_COUNT,
        FIGURE_SECONDS,
        FIGURE_RATE,
        FIGURE_RATIO, /* 0 where the divisor is, as in iostat */
        FIGURE_SHARE, /* empty there */
        FIGURE_MEAN,
        FIGURE_WHOLE_MEAN,
        FIGURE_PEAK,
        FIGURE_LAST_PEAK, /* of a level that is itself a peak, and may start again */
        FIGURE_LINK_USE,  /* the busier direction's rate, over a level */
    } figure;
    uint64_t members; /* summed; a bit for each */
    uint64_t divisor;
    double factor;
};

/* Rows of such a list. */
#define STAT_COUNT(name, heading, members)         \
    {                                              \
        name, heading, FIGURE_COUNT, members, 0, 1 \
    }
#define STAT_SECONDS(name, heading, members)         \
    {                                                \
        name, heading, FIGURE_SECONDS, members, 0, 1 \
    }
#define STAT_RATE(name, heading, members)         \
    {                                             \
        name, heading, FIGURE_RATE, members, 0, 1 \
    }
#define STAT_KB_RATE(name, heading, members)                   \
    {                                                          \
        name, heading, FIGURE_RATE, members, 0, 1.0 / STAT_KIB \
    }
#define STAT_TIME_PCT(name, heading, members)       \
    {                                               \
        name, heading, FIGURE_RATE, members, 0, 100 \
    }
#define STAT_PCT(name, heading, members, of)          \
    {                                                 \
        name, heading, FIGURE_RATIO, members, of, 100 \
    }
#define STAT_MS_EACH(name, heading, members, of)       \
    {                                                  \
        name, heading, FIGURE_RATIO, members, of, 1000 \
    }
#define STAT_KB_EACH(name, heading, members, of)                 \
    {                                                            \
        name, heading, FIGURE_RATIO, members, of, 1.0 / STAT_KIB \
    }
#define STAT_MEAN(name, heading, members)         \
    {                                             \
        name, heading, FIGURE_MEAN, members, 0, 1 \
    }
#define STAT_KB(name, heading, members)                              \
    {                                                                \
        name, heading, FIGURE_WHOLE_MEAN, members, 0, 1.0 / STAT_KIB \
    }
#define STAT_LAST_PEAK_KB(name, heading, members)                   \
    {                                                               \
        name, heading, FIGURE_LAST_PEAK, members, 0, 1.0 / STAT_KIB \
    }
#define STAT_PEAK_KB(name, heading, members)                   \
    {                                                          \
        name, heading, FIGURE_PEAK, members, 0, 1.0 / STAT_KIB \
    }

enum {
    STAT_COLUMNS_MAX = 40
};

void stat_add_columns(struct table *table, const struct stat_column *columns);
/* `sums` may be NULL. Rates are over `seconds`. */
void stat_fill_cells(struct cell *cells, const struct stat_column *columns, const struct sums *sums,
                     double seconds);

/* Of the members that were recorded; NAN when none was. */
double stat_total(const struct sums *sums, uint64_t members);
