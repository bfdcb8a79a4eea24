/* The view `fpe`: floating-point exceptions, by kind and by the stack that they were seen at. */
#include <string.h>

#include "base/hints.h"
#include "fpe_kinds.h"
#include "report/filtered.h"
#include "report/view.h"
#include "trace/walker.h"

enum {
    STACK,
    KIND,
    ACCURACY,
    COUNT,
    FIRST_S,
    LAST_S,
    FUNCTION,
    PID,
    TID,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [KIND] = {"kind", COLUMN_TEXT},        [ACCURACY] = {"accuracy", COLUMN_TEXT},
    [COUNT] = {"count", COLUMN_INTEGER},   [FIRST_S] = {"first_s", COLUMN_SECONDS},
    [LAST_S] = {"last_s", COLUMN_SECONDS}, [FUNCTION] = {"function", COLUMN_TEXT},
    [PID] = {"pid", COLUMN_INTEGER},       [TID] = {"tid", COLUMN_INTEGER},
    [STACK] = {"stack", COLUMN_TEXT},
};

/* Of one kind, in one thread, under one chain of functions. */
struct exceptions {
    const struct trace_region *region;
    const char *function; /* NULL without a stack */
    char *stack;
    int64_t pid;
    int64_t tid;
    uint64_t count;
    uint64_t first;
    uint64_t last;
};

struct exception_sums {
    struct filtered_reader filtered;
    GPtrArray *rows;
    GHashTable *by_context; /* these are the current thread's */
    GHashTable *filtered_by_region;
    GHashTable *by_text;
};

static void begin_thread(void *self, G_GNUC_UNUSED const struct walker *walker)
{
    struct exception_sums *collection = self;
    g_hash_table_remove_all(collection->by_context);
    g_hash_table_remove_all(collection->filtered_by_region);
    g_hash_table_remove_all(collection->by_text);
}

/* Outermost first. */
static char *join_frames(const struct trace_context *context)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    for (; context; context = context->parent)
        g_ptr_array_add(frames, (char *)context->region->name);
    GString *text = g_string_new(NULL);
    for (guint i = frames->len; i-- > 0;)
        g_string_append_printf(text, "%s%s", (const char *)frames->pdata[i], i ? ";" : "");
    return g_string_free(text, FALSE);
}

/* Takes over the stack. */
static struct exceptions *new_row(struct exception_sums *collection, const struct trace_thread *thread,
                                  const struct trace_region *region, const char *function, char *stack,
                                  uint64_t time)
{
    struct exceptions *row = g_new(struct exceptions, 1);
    *row = (struct exceptions){region, function, NULL, thread->pid, thread->tid, .first = time};
    row->stack = stack;
    g_ptr_array_add(collection->rows, row);
    return row;
}

static struct exceptions *row_for(struct exception_sums *collection, const struct walker *walker,
                                  const struct trace_context *context)
{
    struct exceptions *row = g_hash_table_lookup(collection->by_context, context);
    if (row)
        return row;
    char *text = join_frames(context);
    row = g_hash_table_lookup(collection->by_text, text);
    if (!row)
        row = new_row(collection, &walker->thread, context->region,
                      context->parent ? context->parent->region->name : NULL, join_frames(context->parent),
                      walker->time);
    g_hash_table_insert(collection->by_text, text, row);
    g_hash_table_insert(collection->by_context, (void *)context, row);
    return row;
}

static bool is_exception(const struct trace_region *region)
{
    return strcmp(region->binary, FPE_GROUP) == 0 && g_str_has_prefix(region->name, FPE_PREFIX);
}

static void enter(void *self, const struct walker *walker, const struct trace_context *context)
{
    struct exception_sums *collection = self;
    if (!is_exception(context->region) || !time_range_contains(walker->range, walker->time))
        return;
    struct exceptions *row = row_for(collection, walker, context);
    row->count++;
    row->last = walker->time;
}

/* Those that were only counted, such as under too many open calls. */
static void count_filtered(void *self, const struct walker *walker, const struct trace_metric *metric,
                           const double *values)
{
    struct exception_sums *collection = self;
    const struct filtered_reader *filtered = &collection->filtered;
    uint64_t time = walker->time;
    struct filtered_calls calls;
    if (!filtered_read(filtered, time, metric, values, &calls) || !is_exception(calls.region))
        return;
    struct exceptions *row = g_hash_table_lookup(collection->filtered_by_region, calls.region);
    if (!row) {
        uint64_t age = (uint64_t)reader_number(filtered->reader, filtered->age, 0);
        row = new_row(collection, &walker->thread, calls.region, "[filtered]", g_strdup("[filtered]"),
                      time - MIN(time, age));
        g_hash_table_insert(collection->filtered_by_region, (void *)calls.region, row);
    }
    row->count += calls.count;
    row->last = time;
}

static bool is_approximate(const struct exceptions *row)
{
    return strstr(row->region->name, FPE_APPROXIMATE);
}

/* The exact ones first, and then in time order: the first exception is usually the cause of the rest. */
static int compare_rows(const void *one, const void *other)
{
    const struct exceptions *first = *(const struct exceptions *const *)one;
    const struct exceptions *second = *(const struct exceptions *const *)other;
    if (is_approximate(first) != is_approximate(second))
        return is_approximate(first) ? 1 : -1;
    return (first->first > second->first) - (first->first < second->first);
}

static void add_row(struct table *table, const struct exceptions *row)
{
    const char *name = row->region->name + strlen(FPE_PREFIX);
    g_autofree char *kind = g_strndup(name, strcspn(name, ",]"));
    const struct cell cells[COLUMN_COUNT] = {
        [KIND] = CELL_TEXT(kind),
        [ACCURACY] = CELL_TEXT(is_approximate(row) ? "approximate" : "exact"),
        [COUNT] = CELL_INTEGER(row->count),
        [FIRST_S] = CELL_REAL((double)row->first / 1e9),
        [LAST_S] = CELL_REAL((double)row->last / 1e9),
        [FUNCTION] = row->function ? CELL_TEXT(row->function) : CELL_EMPTY,
        [PID] = CELL_INTEGER(row->pid),
        [TID] = CELL_INTEGER(row->tid),
        [STACK] = row->function ? CELL_TEXT(row->stack) : CELL_EMPTY,
    };
    table_add_row(table, cells);
}

static void free_row(void *row)
{
    g_free(((struct exceptions *)row)->stack);
    g_free(row);
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(free_row);
    g_autoptr(GHashTable) by_context = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_text = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) filtered_by_region = g_hash_table_new(NULL, NULL);
    struct exception_sums collection = {
        .rows = rows, .by_context = by_context, .filtered_by_region = filtered_by_region, .by_text = by_text};
    filtered_reader_init(&collection.filtered, reader, options->range);
    static const struct walker_visitor visitor = {
        .thread_begin = begin_thread, .call_enter = enter, .metric = count_filtered};
    if (!walker_run(reader, options->range, &visitor, &collection, error))
        return NULL;
    g_ptr_array_sort(rows, compare_rows);
    struct table *table = table_new(columns, COLUMN_COUNT);
    for (guint i = 0; i < rows->len; i++)
        add_row(table, rows->pdata[i]);
    if (!rows->len)
        table->caption =
            g_strconcat("No floating-point exceptions.", HINT_TO_RECORD(" Record them with ", "--fpe"), NULL);
    else if (is_approximate(rows->pdata[rows->len - 1]))
        table->caption = g_strdup("Approximate rows are flags that a thread had raised by the time it left "
                                  "the CPU or exited. Make an exception trap to find its cause.");
    else
        table->caption = g_strdup("Floating-point exceptions that trapped.");
    return table;
}

const struct view fpe_view = {.name = "fpe", .compute = compute};
