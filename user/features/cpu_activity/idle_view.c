/* The view `idle`: residency in idle states and at frequencies, what wakes CPUs, and wasted idle periods. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/units.h"
#include "features/cpu_activity/idle_sums.h"
#include "format/kernel_names.h"
#include "report/longest.h"

static struct cell seconds(uint64_t nanoseconds)
{
    return CELL_REAL((double)nanoseconds / NS_PER_S);
}

static struct cell ratio(double part, uint64_t whole)
{
    return whole ? CELL_REAL(part / (double)whole) : CELL_EMPTY;
}

static struct cell text_or_empty(const char *text)
{
    return text ? CELL_TEXT(text) : CELL_EMPTY;
}

static int compare_cpus(const void *one, const void *other)
{
    int64_t first = (*(const struct cell *const *)one)->integer;
    int64_t second = (*(const struct cell *const *)other)->integer;
    return (first > second) - (first < second);
}

/* Each CPU's rows stay together. */
static struct table *sort_within_cpus(struct table *table, size_t column)
{
    table_sort(table, column);
    g_ptr_array_sort(table->rows, compare_cpus);
    return table;
}

static struct table *tabulate_states(const struct idle_sums *scan)
{
    static const struct column columns[] = {
        {"cpu", COLUMN_INTEGER},        {"state", COLUMN_TEXT},
        {"time_s", COLUMN_SECONDS},     {"residency_percent", COLUMN_PERCENT},
        {"periods", COLUMN_INTEGER},    {"mean_us", COLUMN_REAL},
        {"frequency_mhz", COLUMN_REAL}, {"shallow_periods", COLUMN_INTEGER},
        {"shallow_s", COLUMN_SECONDS},
    };
    struct table *table = table_new(columns, G_N_ELEMENTS(columns));
    for (guint i = 0; i < scan->residencies->len; i++) {
        const struct idle_residency *row = &g_array_index(scan->residencies, struct idle_residency, i);
        const struct cell cells[G_N_ELEMENTS(columns)] = {
            CELL_INTEGER(row->cpu),
            CELL_TEXT(row->state),
            seconds(row->time_ns),
            ratio(100.0 * (double)row->time_ns, scan->span_ns),
            row->periods ? CELL_INTEGER(row->periods) : CELL_EMPTY,
            ratio((double)row->time_ns / NS_PER_US, row->periods),
            ratio(row->cycles * NS_PER_US, row->clocked_ns),
            row->periods ? CELL_INTEGER(row->shallow_periods) : CELL_EMPTY,
            row->periods ? seconds(row->shallow_ns) : CELL_EMPTY,
        };
        table_add_row(table, cells);
    }
    return sort_within_cpus(table, 2);
}

static struct table *tabulate_frequencies(const struct idle_sums *scan)
{
    static const struct column columns[] = {
        {"cpu", COLUMN_INTEGER},     {"frequency_mhz", COLUMN_INTEGER},
        {"time_s", COLUMN_SECONDS},  {"residency_percent", COLUMN_PERCENT},
        {"awake_s", COLUMN_SECONDS},
    };
    struct table *table = table_new(columns, G_N_ELEMENTS(columns));
    for (guint i = 0; i < scan->frequencies->len; i++) {
        const struct idle_frequency *row = &g_array_index(scan->frequencies, struct idle_frequency, i);
        const struct cell cells[G_N_ELEMENTS(columns)] = {
            CELL_INTEGER(row->cpu), CELL_INTEGER(row->megahertz),
            seconds(row->time_ns),  ratio(100.0 * (double)row->time_ns, scan->span_ns),
            seconds(row->awake_ns),
        };
        table_add_row(table, cells);
    }
    return sort_within_cpus(table, 1);
}

static struct table *tabulate_causes(const struct idle_sums *scan)
{
    static const struct column columns[] = {
        {"cpu", COLUMN_INTEGER},        {"ended_by", COLUMN_TEXT}, {"periods", COLUMN_INTEGER},
        {"periods_per_s", COLUMN_REAL}, {"mean_us", COLUMN_REAL},  {"shallow_periods", COLUMN_INTEGER},
    };
    struct table *table = table_new(columns, G_N_ELEMENTS(columns));
    for (guint i = 0; i < scan->causes->len; i++) {
        const struct idle_cause *row = &g_array_index(scan->causes, struct idle_cause, i);
        const struct cell cells[G_N_ELEMENTS(columns)] = {
            CELL_INTEGER(row->cpu),
            CELL_TEXT(row->ended_by),
            CELL_INTEGER(row->periods),
            ratio((double)row->periods * NS_PER_S, scan->span_ns),
            ratio((double)row->time_ns / NS_PER_US, row->periods),
            CELL_INTEGER(row->shallow_periods),
        };
        table_add_row(table, cells);
    }
    table_sort(table, 2);
    return table;
}

static struct table *tabulate_periods(const struct idle_sums *scan)
{
    static const struct column columns[] = {
        {"cpu", COLUMN_INTEGER},     {"start_s", COLUMN_SECONDS},   {"duration_s", COLUMN_SECONDS},
        {"state", COLUMN_TEXT},      {"deeper_state", COLUMN_TEXT}, {"deeper_disabled", COLUMN_INTEGER},
        {"ran_before", COLUMN_TEXT}, {"ended_by", COLUMN_TEXT},     {"ran_after", COLUMN_TEXT},
    };
    struct table *table = table_new(columns, G_N_ELEMENTS(columns));
    for (guint i = 0; i < scan->periods->len; i++) {
        const struct idle_period *row = &g_array_index(scan->periods, struct idle_period, i);
        const struct cell cells[G_N_ELEMENTS(columns)] = {
            CELL_INTEGER(row->cpu),         seconds(row->start),          seconds(row->duration_ns),
            CELL_TEXT(row->state),          CELL_TEXT(row->deeper_state), CELL_INTEGER(row->deeper_disabled),
            text_or_empty(row->ran_before), text_or_empty(row->ended_by), text_or_empty(row->ran_after),
        };
        table_add_row(table, cells);
    }
    return table;
}

static char *describe(const struct idle_sums *scan, bool lists_periods)
{
    if (scan->residencies->len == 0)
        return g_strconcat("No idle states.", HINT_TO_RECORD(" Record them with ", "--idle"), NULL);
    struct idle_residency idle = {0};
    uint64_t all_ns = 0;
    for (guint i = 0; i < scan->residencies->len; i++) {
        const struct idle_residency *row = &g_array_index(scan->residencies, struct idle_residency, i);
        all_ns += g_str_equal(row->state, OFFLINE_REGION) ? 0 : row->time_ns;
        idle.time_ns += row->periods ? row->time_ns : 0;
        idle.periods += row->periods;
        idle.shallow_periods += row->shallow_periods;
        idle.shallow_ns += row->shallow_ns;
    }
    GString *caption = g_string_new(NULL);
    g_string_printf(caption,
                    "%.1f%% idle in %" PRIu64 " periods; %" PRIu64
                    " long ones in a shallow state, %.3f s in all",
                    100.0 * (double)idle.time_ns / (double)MAX(all_ns, 1), idle.periods, idle.shallow_periods,
                    seconds(idle.shallow_ns).real);
    if (lists_periods && idle.shallow_periods > LONGEST_KEPT)
        g_string_append_printf(caption, "; the longest %d", LONGEST_KEPT);
    return g_string_free(caption, FALSE);
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    struct idle_sums scan;
    struct table *table = NULL;
    if (idle_sums_read(&scan, reader, options->range, error)) {
        bool lists_periods = g_str_equal(options->by, "period");
        table = lists_periods                           ? tabulate_periods(&scan)
                : g_str_equal(options->by, "frequency") ? tabulate_frequencies(&scan)
                : g_str_equal(options->by, "cause")     ? tabulate_causes(&scan)
                                                        : tabulate_states(&scan);
        table->caption = describe(&scan, lists_periods);
    }
    idle_sums_clear(&scan);
    return table;
}

const struct view idle_view = {
    .name = "idle",
    .compute = compute,
    .traits = VIEW_OF_MACHINES,
    .groupings = (const char *const[]){"state", "frequency", "cause", "period", NULL},
};
