#include "report/interval_sums.h"

#include "base/date.h"
#include "base/message.h"

enum {
    LEAST_REMAINDER = 10 /* as a fraction of the width: the rates of a sliver are noise */
};

static guint hash_key(const void *key)
{
    const struct sums *sums = key;
    return sums->row * 0x9e3779b1U + sums->interval;
}

static gboolean have_same_key(const void *one, const void *other)
{
    const struct sums *first = one;
    const struct sums *second = other;
    return first->row == second->row && first->interval == second->interval;
}

void interval_sums_init(struct interval_sums *sums, const struct trace *trace,
                        const struct view_options *options, size_t member_count)
{
    struct time_range range = {options->range.from, MIN(options->range.to, trace->length_ns)};
    uint64_t length = range.to > range.from ? range.to - range.from : 1;
    uint64_t width = options->interval_ns ? MIN(options->interval_ns, length) : length;
    uint64_t count = length / width + (length % width > width / LEAST_REMAINDER);
    *sums = (struct interval_sums){
        .range = range,
        .width = width,
        .interval_count = (uint32_t)MIN(count, INTERVAL_ROWS_MAX),
        .member_count = member_count,
        .all = g_ptr_array_new_with_free_func(g_free),
        .by_key = g_hash_table_new(hash_key, have_same_key),
        .overflowed = count > INTERVAL_ROWS_MAX,
    };
}

void interval_sums_clear(struct interval_sums *sums)
{
    g_hash_table_unref(sums->by_key);
    g_ptr_array_unref(sums->all);
}

bool interval_sums_check(const struct interval_sums *sums, GError **error)
{
    return !sums->overflowed ||
           fail(error, "--interval would give more than %d rows.\nLengthen it, or narrow --from and --to.",
                INTERVAL_ROWS_MAX);
}

struct time_range interval_sums_range(const struct interval_sums *sums, uint32_t interval)
{
    uint64_t from = sums->range.from + interval * sums->width;
    return (struct time_range){from,
                               interval + 1 == sums->interval_count ? sums->range.to : from + sums->width};
}

const struct sums *interval_sums_find(const struct interval_sums *sums, uint32_t row, uint32_t interval)
{
    return g_hash_table_lookup(sums->by_key, &(struct sums){row, interval});
}

static struct sums *find_or_add(struct interval_sums *sums, uint32_t row, uint32_t interval)
{
    if (sums->recent && sums->recent->row == row && sums->recent->interval == interval)
        return sums->recent;
    sums->recent = (struct sums *)interval_sums_find(sums, row, interval);
    if (sums->recent)
        return sums->recent;
    sums->recent = g_malloc0(sizeof(struct sums) + sums->member_count * sizeof(struct member_sum));
    *sums->recent = (struct sums){row, interval};
    g_ptr_array_add(sums->all, sums->recent);
    g_hash_table_add(sums->by_key, sums->recent);
    sums->overflowed |= sums->interval_count > 1 && sums->all->len > INTERVAL_ROWS_MAX;
    return sums->recent;
}

/* Adds `value` for each `per_s` seconds of the stretch. */
static void spread(struct interval_sums *sums, uint32_t row, size_t member, struct time_range stretch,
                   double value, double per_s)
{
    uint64_t to = MIN(stretch.to, sums->range.to);
    for (uint64_t at = MAX(stretch.from, sums->range.from); at < to && !sums->overflowed;) {
        uint32_t interval = (uint32_t)MIN((at - sums->range.from) / sums->width, sums->interval_count - 1);
        struct time_range part = {at, MIN(to, interval_sums_range(sums, interval).to)};
        struct member_sum *sum = &find_or_add(sums, row, interval)->members[member];
        sum->total += value * (time_range_seconds(part) / per_s);
        sum->covered_s += time_range_seconds(part);
        sum->peak = MAX(sum->peak, value);
        sum->last = value;
        at = part.to;
    }
}

static struct time_range widen_instant(struct time_range stretch)
{
    return stretch.to > stretch.from ? stretch
                                     : (struct time_range){MAX(stretch.to, 1) - 1, MAX(stretch.to, 1)};
}

void interval_sums_add_amount(struct interval_sums *sums, uint32_t row, size_t member,
                              struct time_range stretch, double amount)
{
    stretch = widen_instant(stretch);
    spread(sums, row, member, stretch, amount, time_range_seconds(stretch));
}

void interval_sums_add_level(struct interval_sums *sums, uint32_t row, size_t member,
                             struct time_range stretch, double level)
{
    spread(sums, row, member, widen_instant(stretch), level, 1);
}

void interval_add_columns(struct table *table, bool for_people)
{
    table_add_column(table, (struct column){"time", COLUMN_DATE}, for_people ? "time" : NULL);
    table_add_column(table, (struct column){"start_s", COLUMN_SECONDS}, for_people ? "start_s" : NULL);
    table_add_column(table, (struct column){"interval_s", COLUMN_SECONDS}, NULL);
}

void interval_fill_cells(struct cell *cells, const struct trace *trace, struct time_range range)
{
    cells[0] = trace->date_ns ? CELL_INTEGER(trace->date_ns + range.to) : CELL_EMPTY;
    cells[1] = CELL_REAL(time_range_seconds((struct time_range){0, range.from}));
    cells[2] = CELL_REAL(time_range_seconds(range));
}

char *interval_describe(const struct trace *trace, struct time_range range)
{
    g_autofree char *date = trace->date_ns ? date_local((int64_t)(trace->date_ns + range.from)) : NULL;
    return g_strdup_printf("%.3f s from %s", time_range_seconds(range), date ? date : "an unknown date");
}
