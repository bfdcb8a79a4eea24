#include "features/sysstat/stat_figures.h"

#include <math.h>
#include <string.h>

#define WHOLE_MAX 0x1p62

struct figure_layout {
    bool is_ours;
    int positions[STAT_MEMBERS_MAX]; /* -1 when absent */
};

struct last_statistic {
    uint64_t time;
    double values[];
};

void stat_follower_init(struct stat_follower *follower, const struct stat_table *table,
                        const struct trace *trace)
{
    *follower = (struct stat_follower){table, g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                       g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_set_size(follower->previous, (int)trace->metrics->len);
}

void stat_follower_clear(struct stat_follower *follower)
{
    g_hash_table_unref(follower->layouts);
    g_ptr_array_unref(follower->previous);
}

static const struct figure_layout *layout_of(struct stat_follower *follower,
                                             const struct trace_metric *metric)
{
    struct figure_layout *layout = g_hash_table_lookup(follower->layouts, metric->members);
    if (layout)
        return layout;
    layout = g_new0(struct figure_layout, 1);
    for (size_t member = 0; member < follower->table->member_count; member++) {
        int position = (int)metric->member_count - 1;
        while (position >= 0 &&
               g_strcmp0(metric->members[position]->name, follower->table->members[member].name))
            position--;
        layout->positions[member] = position;
        layout->is_ours |= position >= 0;
    }
    g_hash_table_insert(follower->layouts, metric->members, layout);
    return layout;
}

bool stat_follower_step(struct stat_follower *follower, uint64_t time, const struct trace_metric *metric,
                        const double *values, struct stat_step *step)
{
    const struct stat_table *table = follower->table;
    const struct figure_layout *layout = metric->scope ? layout_of(follower, metric) : NULL;
    if (!layout || !layout->is_ours)
        return false;
    struct last_statistic *last = follower->previous->pdata[metric->index];
    *step = (struct stat_step){.is_first = !last, .stretch = {last ? last->time : time, time}};
    if (!last)
        follower->previous->pdata[metric->index] = last =
            g_malloc0(sizeof *last + table->member_count * sizeof *last->values);
    last->time = time;
    for (size_t member = 0; member < table->member_count; member++) {
        int position = layout->positions[member];
        double value = step->values[member] = position < 0 ? NAN : values[position];
        if (table->members[member].kind != SERIES_COUNTER)
            continue;
        step->values[member] -= last->values[member];
        step->has_counted |= step->values[member] > 0;
        last->values[member] = value;
    }
    return true;
}

void stat_step_add(const struct stat_step *step, const struct stat_table *table, struct interval_sums *sums,
                   uint32_t row)
{
    for (size_t member = 0; member < table->member_count; member++) {
        if (!isfinite(step->values[member]))
            continue;
        if (table->members[member].kind == SERIES_COUNTER)
            interval_sums_add_amount(sums, row, member, step->stretch, step->values[member]);
        else
            interval_sums_add_level(sums, row, member, step->stretch, step->values[member]);
    }
}

static enum column_type type_of(const struct stat_column *column)
{
    if (column->figure == FIGURE_COUNT || column->figure == FIGURE_WHOLE_MEAN ||
        column->figure == FIGURE_PEAK || column->figure == FIGURE_LAST_PEAK)
        return COLUMN_INTEGER;
    return column->figure == FIGURE_SECONDS ? COLUMN_SECONDS : COLUMN_REAL;
}

void stat_add_columns(struct table *table, const struct stat_column *columns)
{
    for (size_t i = 0; columns[i].name; i++) {
        g_assert(i < STAT_COLUMNS_MAX);
        table_add_column(table, (struct column){columns[i].name, type_of(&columns[i])}, columns[i].heading);
    }
}

double stat_total(const struct sums *sums, uint64_t members)
{
    double total = NAN;
    for (; sums && members; members &= members - 1) {
        const struct member_sum *sum = &sums->members[__builtin_ctzll(members)];
        if (sum->covered_s > 0)
            total = (isnan(total) ? 0 : total) + sum->total;
    }
    return total;
}

static double mean(const struct sums *sums, uint64_t member)
{
    return stat_total(sums, member) / sums->members[__builtin_ctzll(member)].covered_s;
}

static double figure_of(const struct stat_column *column, const struct sums *sums, double seconds)
{
    double total = stat_total(sums, column->members);
    double divisor = stat_total(sums, column->divisor);
    if (isnan(total))
        return NAN;
    switch (column->figure) {
    case FIGURE_RATE:
        return total / seconds;
    case FIGURE_RATIO:
        return divisor == 0 ? 0 : total / divisor;
    case FIGURE_SHARE:
        return total / divisor;
    case FIGURE_MEAN:
    case FIGURE_WHOLE_MEAN:
        return mean(sums, column->members);
    case FIGURE_PEAK:
    case FIGURE_LAST_PEAK: {
        const struct member_sum *sum = &sums->members[__builtin_ctzll(column->members)];
        double peak = column->figure == FIGURE_PEAK ? sum->peak : sum->last;
        return peak > 0 ? peak : NAN; /* no memory at all means that it was never seen */
    }
    case FIGURE_LINK_USE: {
        double one_way = stat_total(sums, column->members & (column->members - 1));
        return fmax(one_way, total - one_way) / seconds / mean(sums, column->divisor);
    }
    default:
        return total;
    }
}

void stat_fill_cells(struct cell *cells, const struct stat_column *columns, const struct sums *sums,
                     double seconds)
{
    for (const struct stat_column *column = columns; column->name; column++, cells++) {
        double value = figure_of(column, sums, seconds) * column->factor;
        if (!isfinite(value))
            *cells = CELL_EMPTY;
        else if (type_of(column) == COLUMN_INTEGER)
            *cells = CELL_INTEGER(llround(CLAMP(value, -WHOLE_MAX, WHOLE_MAX)));
        else
            *cells = CELL_REAL(value);
    }
}
