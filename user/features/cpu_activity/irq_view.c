/* The view `irq`: hard and soft interrupts by name, and by the CPU or the task that they took time from. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/pair_map.h"
#include "base/units.h"
#include "format/kernel_names.h"
#include "report/cpu_regions.h"

enum {
    PLACE, /* left out by name */
    NAME,
    KIND,
    IRQ,
    COUNT,
    TOTAL_S,
    MEAN_US,
    MAX_US,
    COLUMN_COUNT,
};

#define COMMON_COLUMNS                                                                                \
    {"name", COLUMN_TEXT}, {"kind", COLUMN_TEXT}, {"irq", COLUMN_INTEGER}, {"count", COLUMN_INTEGER}, \
        {"total_s", COLUMN_SECONDS}, {"mean_us", COLUMN_REAL}, {"max_us", COLUMN_REAL},

static const struct column cpu_columns[COLUMN_COUNT] = {{"cpu", COLUMN_INTEGER}, COMMON_COLUMNS};
static const struct column task_columns[COLUMN_COUNT] = {{"task", COLUMN_TEXT}, COMMON_COLUMNS};

enum {
    DEPTH_MAX = 16
};

struct irq_row {
    const struct trace_region *region;
    int64_t irq;
    struct cell place;
    uint64_t count;
    uint64_t total_ns;
    uint64_t max_ns;
};

struct handling {
    const struct trace_context *context;
    uint32_t row;
    bool counts;     /* it began in the range */
    uint64_t own_ns; /* without the interrupts inside it */
};

struct irq_sums {
    const struct reader *reader;
    const uint8_t *kinds;
    struct time_range range;
    bool by_cpu;
    bool by_task;
    uint32_t irq_attribute;
    GArray *rows;
    struct pair_map row_index;

    int64_t cpu;
    const struct trace_region *task;
    struct handling open[DEPTH_MAX];
    unsigned depth;
    uint64_t since;
};

static void on_location(void *self, const struct trace_location *location)
{
    struct irq_sums *scan = self;
    scan->cpu = cpu_of_location(location);
    scan->task = NULL;
    scan->depth = 0;
}

static void advance(struct irq_sums *scan, uint64_t time)
{
    if (scan->depth)
        scan->open[scan->depth - 1].own_ns += time - scan->since;
    scan->since = time;
}

static uint32_t find_row(struct irq_sums *scan, const struct trace_region *region)
{
    struct irq_row row = {.region = region,
                          .irq = reader_number(scan->reader, scan->irq_attribute, TRACE_ABSENT)};
    uint32_t place = 0;
    if (scan->by_cpu) {
        place = (uint32_t)scan->cpu;
        row.place = CELL_INTEGER(scan->cpu);
    } else if (scan->by_task) {
        place = scan->task ? scan->task->index + 1 : 0;
        row.place = CELL_TEXT(scan->task                                     ? scan->task->name
                              : reader_trace(scan->reader)->lacks_scheduling ? "[unknown]"
                                                                             : "[idle]");
    }
    uint32_t *slot =
        pair_map_claim(&scan->row_index, (uint64_t)region->index << 32 | (uint32_t)row.irq, place);
    if (!*slot)
        *slot = g_array_append_val(scan->rows, row)->len;
    return *slot - 1;
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct irq_sums *scan = self;
    enum cpu_region_kind kind = scan->kinds[context->region->index];
    if (kind == CPU_REGION_TASK)
        scan->task = context->region;
    if ((kind != CPU_REGION_HARD && kind != CPU_REGION_SOFT) || scan->depth == DEPTH_MAX)
        return;
    advance(scan, time);
    scan->open[scan->depth++] = (struct handling){context, find_row(scan, context->region),
                                                  time_range_contains(scan->range, time), 0};
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    struct irq_sums *scan = self;
    if (context->region == scan->task)
        scan->task = NULL;
    if (scan->depth == 0 || scan->open[scan->depth - 1].context != context)
        return;
    advance(scan, time);
    const struct handling *handling = &scan->open[--scan->depth];
    if (!handling->counts)
        return;
    struct irq_row *row = &g_array_index(scan->rows, struct irq_row, handling->row);
    row->count++;
    row->total_ns += handling->own_ns;
    row->max_ns = MAX(row->max_ns, handling->own_ns);
}

static struct table *tabulate(const struct irq_sums *scan)
{
    size_t first = scan->by_cpu || scan->by_task ? PLACE : NAME;
    struct table *table =
        table_new((scan->by_cpu ? cpu_columns : task_columns) + first, COLUMN_COUNT - first);
    uint64_t count = 0;
    uint64_t total_ns = 0;
    for (guint i = 0; i < scan->rows->len; i++) {
        const struct irq_row *row = &g_array_index(scan->rows, struct irq_row, i);
        if (row->count == 0)
            continue;
        const struct cell cells[COLUMN_COUNT] = {
            [PLACE] = row->place,
            [NAME] = CELL_TEXT(row->region->name),
            [KIND] = CELL_TEXT(scan->kinds[row->region->index] == CPU_REGION_SOFT ? "soft" : "hard"),
            [IRQ] = row->irq == TRACE_ABSENT ? CELL_EMPTY : CELL_INTEGER(row->irq),
            [COUNT] = CELL_INTEGER(row->count),
            [TOTAL_S] = CELL_REAL((double)row->total_ns / NS_PER_S),
            [MEAN_US] = CELL_REAL((double)row->total_ns / NS_PER_US / (double)row->count),
            [MAX_US] = CELL_REAL((double)row->max_ns / NS_PER_US),
        };
        table_add_row(table, cells + first);
        count += row->count;
        total_ns += row->total_ns;
    }
    table_sort(table, TOTAL_S - first);
    table->caption = count
                         ? g_strdup_printf("%.3f s of CPU time in %" PRIu64 " interrupt%s",
                                           (double)total_ns / NS_PER_S, count, count == 1 ? "" : "s")
                         : g_strconcat("No interrupts.", HINT_TO_RECORD(" Record them with ", "--irq"), NULL);
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct trace_visitor visitor = {
        .location_begin = on_location, .enter = on_enter, .leave = on_leave};
    g_autofree uint8_t *kinds = cpu_regions_classify(reader_trace(reader));
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct irq_row));
    struct irq_sums scan = {
        .reader = reader,
        .kinds = kinds,
        .range = options->range,
        .by_cpu = g_str_equal(options->by, "cpu"),
        .by_task = g_str_equal(options->by, "task"),
        .irq_attribute = reader_attribute(reader, IRQ_ATTRIBUTE),
        .rows = rows,
    };
    bool whole = reader_visit(reader, &visitor, &scan, error);
    pair_map_clear(&scan.row_index);
    return whole ? tabulate(&scan) : NULL;
}

const struct view irq_view = {
    .name = "irq",
    .compute = compute,
    .traits = VIEW_OF_MACHINES,
    .groupings = (const char *const[]){"name", "cpu", "task", NULL},
};
