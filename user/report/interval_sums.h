/* Amounts and levels that hold over stretches of time, summed for each row and interval of a view. */
#pragma once

#include "report/view.h"

enum {
    INTERVAL_ROWS_MAX = 2000000
};

struct member_sum {
    double total;     /* an amount; or a level, times the seconds that it held for */
    double covered_s; /* 0 when nothing was added */
    double peak;
    double last; /* the latest level */
};

struct sums {
    uint32_t row;
    uint32_t interval;
    struct member_sum members[];
};

struct interval_sums {
    struct time_range range; /* within the archive */
    uint64_t width;
    uint32_t interval_count; /* 1 for totals. The last takes in a remainder below a tenth of the width. */
    size_t member_count;
    GPtrArray *all;

    GHashTable *by_key;
    struct sums *recent;
    bool overflowed;
};

void interval_sums_init(struct interval_sums *sums, const struct trace *trace,
                        const struct view_options *options, size_t member_count);
void interval_sums_clear(struct interval_sums *sums);
/* Fails where there would be too many rows: worth asking both before and after the adding. */
bool interval_sums_check(const struct interval_sums *sums, GError **error);

/* Spreads it evenly over the stretch. */
void interval_sums_add_amount(struct interval_sums *sums, uint32_t row, size_t member,
                              struct time_range stretch, double amount);
void interval_sums_add_level(struct interval_sums *sums, uint32_t row, size_t member,
                             struct time_range stretch, double level);

/* NULL when nothing was added there. */
const struct sums *interval_sums_find(const struct interval_sums *sums, uint32_t row, uint32_t interval);
struct time_range interval_sums_range(const struct interval_sums *sums, uint32_t interval);

/* The columns `time`, `start_s` and `interval_s`. As in sar, the time is that of the interval's end. */
enum {
    INTERVAL_COLUMNS = 3
};
void interval_add_columns(struct table *table, bool for_people);
void interval_fill_cells(struct cell *cells, const struct trace *trace, struct time_range range);

/* "10.000 s from 2031-05-04 15:02:01 CEST" */
char *interval_describe(const struct trace *trace, struct time_range range);

static inline double time_range_seconds(struct time_range range)
{
    return range.to > range.from ? (double)(range.to - range.from) / 1e9 : 0;
}
