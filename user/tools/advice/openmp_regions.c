/* Imbalance and lock waits by parallel region, where --openmp has recorded them. */
#include "features/openmp/feature.h"
#include "format/calls.h"
#include "tools/advice/scan.h"

/* NULL for a column that the table lacks, or an empty cell. */
static const struct cell *cell_of(const struct table *table, guint row, const char *name)
{
    const struct cell *cells = table->rows->pdata[row];
    for (size_t i = 0; i < table->column_count; i++)
        if (cells[i].filled && g_str_equal(table->columns[i].name, name))
            return &cells[i];
    return NULL;
}

static double number_of(const struct table *table, guint row, const char *name)
{
    const struct cell *cell = cell_of(table, row, name);
    if (!cell)
        return 0;
    size_t column = (size_t)(cell - (const struct cell *)table->rows->pdata[row]);
    return table->columns[column].type == COLUMN_INTEGER ? (double)cell->integer : cell->real;
}

static double imbalance_of(const struct table *table, guint row)
{
    return number_of(table, row, "imbalance_s") * number_of(table, row, "threads");
}

static double lock_time_of(const struct table *table, guint row)
{
    return number_of(table, row, "lock_s");
}

/* Sums over the regions, and names the worst. */
static struct finding weigh(const struct advice_scan *scan, const struct table *table,
                            double (*lost_in)(const struct table *, guint), guint *worst,
                            struct verdict *verdict)
{
    struct loss loss = {0};
    for (guint row = 0; row < table->rows->len; row++) {
        loss.lost_s += lost_in(table, row);
        loss.whole_s += number_of(table, row, "wall_s") * number_of(table, row, "threads");
        *worst = lost_in(table, row) > lost_in(table, *worst) ? row : *worst;
    }
    loss.whole_s = MAX(loss.whole_s, scan_work_s(scan));
    const struct cell *region = cell_of(table, *worst, "region");
    return (struct finding){.loss = loss,
                            .subject = verdict_text(verdict, "%s", region ? region->text : ""),
                            .see = "--view openmp"};
}

static void judge(const struct advice_scan *scan, const struct table *table, struct verdict *verdict)
{
    guint row = 0;
    struct finding finding = weigh(scan, table, imbalance_of, &row, verdict);
    finding.cause = CAUSE_IMBALANCE;
    finding.evidence = verdict_text(
        verdict,
        "In this parallel region, %.0f threads worked for %.2f s in all, and waited %.2f s in barriers.",
        number_of(table, row, "threads"), number_of(table, row, "work_s"), imbalance_of(table, row));
    finding.remedy = "Split the iterations evenly, or use schedule(dynamic) or schedule(guided).";
    /* It names the region, so it replaces what was inferred from the threads' totals. */
    if (loss_matters(finding.loss) &&
        g_strcmp0(verdict->of_cause[CAUSE_IMBALANCE].see, "--view threads") == 0)
        verdict->of_cause[CAUSE_IMBALANCE] = finding;
    verdict_add(verdict, finding);

    finding = weigh(scan, table, lock_time_of, &row, verdict);
    finding.cause = CAUSE_LOCK_WAITS;
    finding.evidence = verdict_text(
        verdict, "In this parallel region, threads waited %.2f s for locks and critical sections.",
        lock_time_of(table, row));
    finding.remedy = "Use a reduction or atomic in place of critical, or do less inside it.";
    verdict_add(verdict, finding);
}

static bool conclude(void *self, struct verdict *verdict, GError **error)
{
    const struct advice_scan *scan = self;
    bool is_recorded = false;
    for (guint i = 0; i < scan->trace->regions->len; i++)
        is_recorded |=
            g_str_equal(((const struct trace_region *)scan->trace->regions->pdata[i])->binary, OPENMP_GROUP);
    if (!is_recorded)
        return true;
    struct table *table = openmp_view.compute(
        scan->reader, &(struct view_options){.range = scan->range, .by = "region"}, error);
    if (!table)
        return false;
    if (table->rows->len)
        judge(scan, table, verdict);
    table_free(table);
    return true;
}

static void *begin(struct advice_scan *scan)
{
    return scan;
}

const struct check openmp_check = {.begin = begin, .conclude = conclude};
