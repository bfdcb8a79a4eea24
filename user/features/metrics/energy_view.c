/* The view `energy`: every metric in joules or watts, from RAPL, sensors, perf events or plugins. */
#include <math.h>
#include <string.h>

#include "base/hints.h"
#include "base/units.h"
#include "report/metric_spans.h"

#define RAPL_ENERGY "energy::"
#define RAPL_POWER "power::"

enum {
    DOMAIN,
    SCOPE,
    START_S,
    DURATION_S,
    ENERGY_J,
    MEAN_W,
    MAX_W,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [DOMAIN] = {"domain", COLUMN_TEXT},      [SCOPE] = {"scope", COLUMN_TEXT},
    [START_S] = {"start_s", COLUMN_SECONDS}, [DURATION_S] = {"duration_s", COLUMN_SECONDS},
    [ENERGY_J] = {"energy_j", COLUMN_REAL},  [MEAN_W] = {"mean_w", COLUMN_REAL},
    [MAX_W] = {"max_w", COLUMN_REAL},
};

/* To joules or watts; 0 for any other metric. */
static double unit_factor(const struct trace_member *member)
{
    static const struct {
        const char *unit;
        bool counts;
        double factor;
    } units[] = {{"J", true, 1},     {"Joule", true, 1},  {"Joules", true, 1},
                 {"mJ", true, 1e-3}, {"uJ", true, 1e-6},  {"W", false, 1},
                 {"Watt", false, 1}, {"Watts", false, 1}, {"mW", false, 1e-3}};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (units[i].counts == member_counts(member) && g_str_equal(units[i].unit, member->unit))
            return units[i].factor;
    return 0;
}

/* RAPL's power is only its energy again. */
static bool is_energy(const struct trace_member *member)
{
    return unit_factor(member) && !g_str_has_prefix(member->name, RAPL_POWER);
}

/* Returns their joules. */
static double add_rows(struct table *table, const struct metric_history *history)
{
    const struct trace_member *member = history->member;
    double factor = unit_factor(member);
    double total = 0;
    for (guint i = 0; i < history->spans->len; i++) {
        const struct metric_span *span = &g_array_index(history->spans, struct metric_span, i);
        double joules = factor * (member_counts(member) ? span->change : span->integral);
        double mean = factor * metric_span_mean(member, span);
        const struct cell row[COLUMN_COUNT] = {
            [DOMAIN] = CELL_TEXT(member->name +
                                 (g_str_has_prefix(member->name, RAPL_ENERGY) ? strlen(RAPL_ENERGY) : 0)),
            [SCOPE] = CELL_TEXT(history->scope),
            [START_S] = CELL_REAL((double)span->start / NS_PER_S),
            [DURATION_S] = CELL_REAL((double)span->covered_ns / NS_PER_S),
            [ENERGY_J] = metric_cell(joules),
            [MEAN_W] = metric_cell(mean),
            [MAX_W] = metric_cell(fmax(factor * span->most, mean)),
        };
        table_add_row(table, row);
        total += joules;
    }
    return total;
}

/* Cores and graphics are part of their package, and the platform holds everything. */
static bool is_in_total(const char *name)
{
    return g_str_has_prefix(name, RAPL_ENERGY "package") || g_str_has_prefix(name, RAPL_ENERGY "dram");
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    g_autoptr(GPtrArray) histories = metric_histories(reader, options, is_energy, error);
    if (!histories)
        return NULL;
    struct table *table = table_new(columns, COLUMN_COUNT);
    double total = 0;
    for (guint i = 0; i < histories->len; i++) {
        const struct metric_history *history = histories->pdata[i];
        double joules = add_rows(table, history);
        total += is_in_total(history->member->name) ? joules : 0;
    }
    if (options->interval_ns)
        metric_rows_by_time(table, START_S);
    else
        table_sort(table, ENERGY_J);
    if (histories->len == 0)
        table->caption = g_strconcat("No energy or power was recorded.",
                                     HINT_TO_RECORD(" Record with ", "-X", "-S"), NULL);
    else if (total > 0)
        table->caption =
            g_strdup_printf("%.2f J in packages and memory, for all that ran on the machine", total);
    else
        table->caption = g_strdup("Energy of all that ran on the machine. Domains may overlap.");
    return table;
}

const struct view energy_view = {
    .name = "energy", .compute = compute, .traits = VIEW_OF_MACHINES, .has_intervals = true};
