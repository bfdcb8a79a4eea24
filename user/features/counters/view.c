/* The view `counters`: a row for each event, or a column for each in rows of threads, functions and so on. */
#include <math.h>
#include <string.h>

#include "base/hints.h"
#include "base/units.h"
#include "features/counters/counter_ratios.h"
#include "features/counters/counter_sums.h"
#include "perf/flop_events.h"

static const char *const groupings[] = {
    [BY_TOTALS] = "totals",     [BY_THREAD] = "thread", [BY_PROCESS] = "process",
    [BY_FUNCTION] = "function", [BY_CPU] = "cpu",       NULL};

/* Of a sum of seconds, which has rounding errors. */
#define ALMOST_ALL (1 - 1e-9)

struct counter_table {
    struct counter_sums sums;
    enum counter_grouping grouping;
    GArray *ratios;
    struct flop_term *flop_terms; /* by event */
    GString *missing_flops;       /* the unit masks without which there is no total */
    bool has_flops;
};

static struct cell quotient(double numerator, double denominator)
{
    return denominator > 0 && isfinite(numerator / denominator) ? CELL_REAL(numerator / denominator)
                                                                : CELL_EMPTY;
}

/* Never rounded up to 100. */
static struct cell counted_share(const struct counter_sum *sum)
{
    struct cell share = quotient(100 * (sum->covered_s - sum->missed_s), sum->covered_s);
    if (sum->missed_s > 0)
        share.real = CLAMP(share.real, 0, 99.9);
    return share;
}

static struct cell lower(struct cell one, struct cell other)
{
    return !one.filled || (other.filled && other.real < one.real) ? other : one;
}

/* Not a number for an event that never had a turn at the hardware, in any thread. */
static double value_of(const struct counter_sum *sum)
{
    return sum->value == 0 && sum->missed_s > 0 && sum->missed_s >= sum->covered_s * ALMOST_ALL ? NAN
                                                                                                : sum->value;
}

static struct cell ratio_value(const struct counter_ratio *ratio, const struct counter_row *row)
{
    return quotient((ratio->is_percent ? 100 : 1) * value_of(&row->sums[ratio->numerator]),
                    value_of(&row->sums[ratio->denominator]));
}

/*
 * With the times of its least counted event. The value is not a number unless the terms cover all of the
 * row's time, which they may not in an archive that was merged from unlike hosts.
 */
static struct counter_sum sum_flops(const struct counter_table *counters, const struct counter_row *row)
{
    struct counter_sum flops = {.covered_s = row->covered_s};
    double covered_s = 0;
    for (unsigned family = 0; family < FLOP_FAMILIES; family++) {
        double least_s = INFINITY;
        for (guint i = 0; i < counters->sums.events->len; i++) {
            const struct flop_term *term = &counters->flop_terms[i];
            if (!term->weight || term->family != family)
                continue;
            flops.value += term->weight * value_of(&row->sums[i]);
            flops.missed_s = MAX(flops.missed_s, row->sums[i].missed_s);
            least_s = MIN(least_s, row->sums[i].covered_s);
        }
        covered_s += isinf(least_s) ? 0 : least_s;
    }
    if (covered_s < row->covered_s * ALMOST_ALL)
        flops.value = NAN;
    return flops;
}

static bool counts_seconds(const struct counted_event *event)
{
    return g_str_equal(event->unit, "s");
}

enum {
    VALUE_COLUMN = 1
};

static const struct column total_columns[] = {
    {"event", COLUMN_TEXT}, {"value", COLUMN_REAL},          {"unit", COLUMN_TEXT},
    {"per_s", COLUMN_REAL}, {"counted_pct", COLUMN_PERCENT}, {"scope", COLUMN_TEXT},
};

#define OF_THREADS CELL_TEXT("threads")

static void add_event_totals(struct table *table, const struct counter_sums *sums, bool tracepoints,
                             double seconds)
{
    const struct counter_row *row = sums->rows->pdata[0];
    for (guint i = 0; i < sums->events->len; i++) {
        const struct counted_event *event = counter_sums_event(sums, i);
        double value = value_of(&row->sums[i]) * (counts_seconds(event) ? 1e3 : 1);
        const char *unit = event->is_tracepoint ? "hits" : counts_seconds(event) ? "ms" : event->unit;
        if (event->is_tracepoint == tracepoints)
            table_add_row(table, (struct cell[]){CELL_TEXT(event->name), quotient(value, 1), CELL_TEXT(unit),
                                                 quotient(value, seconds), counted_share(&row->sums[i]),
                                                 event->scope ? CELL_TEXT(event->scope) : OF_THREADS});
    }
}

static void add_derived_totals(struct table *table, const struct counter_table *counters, double seconds)
{
    const struct counter_row *row = counters->sums.rows->pdata[0];
    for (guint i = 0; i < counters->ratios->len; i++) {
        const struct counter_ratio *ratio = &g_array_index(counters->ratios, struct counter_ratio, i);
        struct cell share =
            lower(counted_share(&row->sums[ratio->numerator]), counted_share(&row->sums[ratio->denominator]));
        table_add_row(table, (struct cell[]){CELL_TEXT(ratio->name), ratio_value(ratio, row),
                                             ratio->is_percent ? CELL_TEXT("%") : CELL_EMPTY, CELL_EMPTY,
                                             share, OF_THREADS});
    }
    struct counter_sum flops = sum_flops(counters, row);
    if (counters->has_flops)
        table_add_row(table, (struct cell[]){CELL_TEXT("gflop"), quotient(flops.value, 1e9),
                                             CELL_TEXT("GFLOP"), quotient(flops.value / 1e9, seconds),
                                             counted_share(&flops), OF_THREADS});
}

/* Counters stay in the order typed. A pattern may match hundreds of tracepoints, so those are sorted. */
static struct table *tabulate_totals(const struct counter_table *counters, double seconds)
{
    struct table *table = table_new(total_columns, G_N_ELEMENTS(total_columns));
    if (counters->sums.rows->len == 0)
        return table;
    add_event_totals(table, &counters->sums, false, seconds);
    add_derived_totals(table, counters, seconds);
    struct table *hits = table_new(total_columns, G_N_ELEMENTS(total_columns));
    add_event_totals(hits, &counters->sums, true, seconds);
    table_sort(hits, VALUE_COLUMN);
    for (guint i = 0; i < hits->rows->len; i++)
        table_add_row(table, hits->rows->pdata[i]);
    table_free(hits);
    return table;
}

/* One row's cells with their columns, which are the same for every row. */
struct counter_line {
    GArray *cells;
    struct table *table; /* NULL once it has its columns */
    GHashTable *names;
};

/* Names come from the archive, and must be plain and distinct as keys in CSV and JSON. */
static const char *column_name(GHashTable *taken, const char *text, const char *unit)
{
    g_autofree char *joined = g_strconcat(text, " ", unit, NULL);
    GString *name = g_string_new(NULL);
    for (const char *at = joined; *at; at++) {
        if (g_ascii_isalnum(*at))
            g_string_append_c(name, g_ascii_tolower(*at));
        else if (name->len && name->str[name->len - 1] != '_')
            g_string_append_c(name, '_');
    }
    size_t length = name->len ? name->len - 1 + (name->str[name->len - 1] != '_') : 0;
    g_string_truncate(name, length);
    for (unsigned number = 2; g_hash_table_contains(taken, name->str); number++)
        g_string_append_printf(g_string_truncate(name, length), "_%u", number);
    char *kept = g_string_free(name, FALSE);
    g_hash_table_add(taken, kept);
    return kept;
}

static void put(struct counter_line *line, const char *name, const char *unit, enum column_type type,
                struct cell cell)
{
    g_array_append_val(line->cells, cell);
    if (!line->table)
        return;
    name = g_string_chunk_insert(line->table->texts, column_name(line->names, name, unit));
    table_add_column(line->table, (struct column){name, type}, name);
}

static struct cell id_cell(int64_t id)
{
    return id == TRACE_ABSENT ? CELL_EMPTY : CELL_INTEGER(id);
}

static void put_identity(struct counter_line *line, enum counter_grouping grouping,
                         const struct counter_row *row)
{
    if (grouping == BY_THREAD || grouping == BY_PROCESS)
        put(line, "pid", "", COLUMN_INTEGER, id_cell(row->pid));
    if (grouping == BY_THREAD)
        put(line, "tid", "", COLUMN_INTEGER, id_cell(row->tid));
    put(line, grouping == BY_THREAD || grouping == BY_PROCESS ? "command" : groupings[grouping], "",
        COLUMN_TEXT, CELL_TEXT(row->name));
    if (grouping == BY_FUNCTION)
        put(line, "samples", "", COLUMN_INTEGER, CELL_INTEGER(row->samples));
}

static void put_values(struct counter_line *line, const struct counter_table *counters,
                       const struct counter_row *row)
{
    struct cell share = CELL_EMPTY;
    for (guint i = 0; i < counters->sums.events->len; i++) {
        const struct counted_event *event = counter_sums_event(&counters->sums, i);
        double value = value_of(&row->sums[i]);
        if (g_str_equal(event->unit, "#"))
            put(line, event->name, event->is_tracepoint ? "hits" : "", COLUMN_INTEGER,
                isfinite(value) ? CELL_INTEGER(round(CLAMP(value, -0x1p62, 0x1p62))) : CELL_EMPTY);
        else
            put(line, event->name, event->unit, counts_seconds(event) ? COLUMN_SECONDS : COLUMN_REAL,
                quotient(value, 1));
        share = lower(share, counted_share(&row->sums[i]));
    }
    for (guint i = 0; i < counters->ratios->len; i++) {
        const struct counter_ratio *ratio = &g_array_index(counters->ratios, struct counter_ratio, i);
        put(line, ratio->name, "", COLUMN_REAL, ratio_value(ratio, row));
    }
    if (counters->has_flops)
        put(line, "gflop_per_s", "", COLUMN_REAL,
            quotient(sum_flops(counters, row).value / 1e9, row->covered_s));
    put(line, "counted_pct", "", COLUMN_PERCENT, share);
    put(line, "time", "s", COLUMN_SECONDS, row->covered_s > 0 ? quotient(row->covered_s, 1) : CELL_EMPTY);
    if (counters->grouping == BY_FUNCTION)
        put(line, "binary", "", COLUMN_PATH,
            row->binary && *row->binary ? CELL_TEXT(row->binary) : CELL_EMPTY);
}

static struct table *tabulate_rows(const struct counter_table *counters)
{
    g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(struct cell));
    struct table *table = table_new(NULL, 0);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct counter_line line = {cells, table, names};
    struct counter_row *blank = g_malloc0(sizeof *blank + counters->sums.events->len * sizeof *blank->sums);
    put_identity(&line, counters->grouping, blank);
    size_t first_event = table->column_count;
    put_values(&line, counters, blank);
    g_free(blank);

    line.table = NULL;
    for (guint i = 0; i < counters->sums.rows->len; i++) {
        g_array_set_size(cells, 0);
        put_identity(&line, counters->grouping, counters->sums.rows->pdata[i]);
        put_values(&line, counters, counters->sums.rows->pdata[i]);
        table_add_row(table, (const void *)cells->data);
    }
    table_sort(table, first_event);
    return table;
}

static bool is_multiplexed(const struct counter_sums *sums)
{
    for (guint i = 0; i < sums->rows->len; i++)
        for (guint j = 0; j < sums->events->len; j++)
            if (((const struct counter_row *)sums->rows->pdata[i])->sums[j].missed_s > 0)
                return true;
    return false;
}

static char *describe(const struct counter_table *counters, double seconds)
{
    const struct counter_sums *sums = &counters->sums;
    if (sums->events->len == 0 && counters->grouping == BY_TOTALS)
        return g_strconcat("No counters.", HINT_TO_RECORD(" Record with ", "-E", "--standard-metrics", "-t"),
                           NULL);
    if (sums->rows->len == 0 && counters->grouping == BY_CPU)
        return g_strconcat("No counters of CPUs.", HINT_TO_RECORD(" Record them with ", "-E"),
                           HINT(" They need ", "-a", "--cgroup"), NULL);
    if (sums->rows->len == 0)
        return g_strconcat("No counters of threads.", HINT(" Try ", "--by totals"), NULL);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "Counts over %.3f s.", seconds);
    if (counters->grouping == BY_FUNCTION)
        g_string_append(text,
                        " Each sample's function gets what its thread counted since the sample before.");
    if (is_multiplexed(sums))
        g_string_append(text, " Multiplexed: values with counted_pct below 100 are scaled estimates.");
    if (counters->missing_flops->len)
        g_string_append_printf(text, " There is no total of floating-point operations without %s.",
                               counters->missing_flops->str);
    if (sums->events_left_out)
        g_string_append_printf(text, " %u more events are left out.", sums->events_left_out);
    return g_string_free(text, FALSE);
}

static void find_derived(struct counter_table *counters, const struct reader *reader)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < counters->sums.events->len; i++) {
        const struct counted_event *event = counter_sums_event(&counters->sums, i);
        g_ptr_array_add(names, event->scope || event->is_tracepoint ? "" : event->name);
    }
    bool has_avx512 = g_strcmp0(reader_property(reader, "BPFTRACE_OTF2::" AVX512_PROPERTY), "false") != 0;
    counters->flop_terms = g_new(struct flop_term, names->len + 1);
    counters->missing_flops = g_string_new(NULL);
    flop_terms_find((const char *const *)names->pdata, names->len, has_avx512, counters->flop_terms,
                    counters->missing_flops);
    for (guint i = 0; i < names->len; i++)
        counters->has_flops |= counters->flop_terms[i].weight > 0;
    counters->ratios = counter_ratios_find((const char *const *)names->pdata, names->len);
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    struct counter_table counters = {.grouping = options->grouping};
    struct table *table = NULL;
    if (counter_sums_collect(&counters.sums, reader, options->range, counters.grouping, error)) {
        find_derived(&counters, reader);
        uint64_t end = MIN(options->range.to, reader_trace(reader)->length_ns);
        double seconds = (double)(end - MIN(options->range.from, end)) / NS_PER_S;
        table =
            counters.grouping == BY_TOTALS ? tabulate_totals(&counters, seconds) : tabulate_rows(&counters);
        table->caption = describe(&counters, seconds);
        g_array_unref(counters.ratios);
        g_free(counters.flop_terms);
        g_string_free(counters.missing_flops, TRUE);
    }
    counter_sums_clear(&counters.sums);
    return table;
}

const struct view counters_view = {.name = "counters", .compute = compute, .groupings = groupings};
