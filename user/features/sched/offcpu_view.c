/* The view `offcpu`: where threads waited, for how long, and what ended the waits. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/units.h"
#include "report/callers.h"
#include "report/rows.h"
#include "report/view.h"
#include "trace/walker.h"

enum grouping {
    BY_FUNCTION,
    BY_STACK,
    BY_THREAD,
};

static const char *const groupings[] = {"function", "stack", "thread", NULL};

enum {
    FUNCTION,
    KERNEL_FUNCTION,
    STATE,
    WAITS,
    TOTAL_S,
    MAX_S,
    WOKEN_BY,
    GROUP,
    COLUMN_COUNT,
};

static const struct column columns[GROUP] = {
    [FUNCTION] = {"function", COLUMN_TEXT},  [KERNEL_FUNCTION] = {"kernel_function", COLUMN_TEXT},
    [STATE] = {"state", COLUMN_TEXT},        [WAITS] = {"waits", COLUMN_INTEGER},
    [TOTAL_S] = {"total_s", COLUMN_SECONDS}, [MAX_S] = {"max_s", COLUMN_SECONDS},
    [WOKEN_BY] = {"woken_by", COLUMN_TEXT},
};

static const char *const state_names[THREAD_STATE_COUNT] = {
    [THREAD_RUNNABLE] = "runnable", [THREAD_SLEEPING] = "sleeping", [THREAD_BLOCKED] = "blocked"};

/* Waits in one context, of one thread where that matters, that one thing ended. */
struct waits {
    const struct trace_context *context;
    const char *thread;
    const char *woken_by;
    uint64_t count;
    uint64_t total_ns;
    uint64_t most_ns;
};

struct wait_sums {
    const struct reader *reader;
    enum grouping by;
    uint32_t woken_by;
    struct rows waits;
    struct rows kinds; /* numbers the pairs of thread and waker */
    GStringChunk *names;
    const char *thread;
    uint32_t thread_number;
    uint64_t thinned_ns[THREAD_STATE_COUNT]; /* the waits that --max-size left only as totals */
};

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct wait_sums *sums = self;
    const struct trace_thread *thread = &walker->thread;
    if (sums->by != BY_THREAD)
        return;
    g_autofree char *name = g_strdup_printf("%s (%" PRId64 ")", thread->comm, thread->tid);
    sums->thread = g_string_chunk_insert_const(sums->names, name);
    sums->thread_number++;
}

static void on_state_change(void *self, const struct walker *walker, const struct trace_context *wait)
{
    struct wait_sums *sums = self;
    const struct trace_context *context = walker->wait;
    if (wait || !time_range_touches(walker->range, walker->state_since, walker->time))
        return;
    const char *woken_by = reader_text(sums->reader, sums->woken_by);
    void *kind = rows_find(&sums->kinds, (uintptr_t)woken_by, sums->thread_number);
    struct waits *waits =
        rows_find(&sums->waits, (uintptr_t)kind, trace_context_index(walker->trace, context));
    uint64_t duration = time_range_overlap(walker->range, walker->state_since, walker->time);
    *waits = (struct waits){context,
                            sums->thread,
                            woken_by,
                            waits->count + 1,
                            waits->total_ns + duration,
                            MAX(waits->most_ns, duration)};
}

static void on_stay(void *self, G_GNUC_UNUSED const struct walker *walker, const struct stay *stay)
{
    if (stay->is_total && stay->state != THREAD_RUNNING)
        ((struct wait_sums *)self)->thinned_ns[stay->state] += (uint64_t)(stay->seconds * NS_PER_S);
}

/* The innermost frame that says why: those that do the switching are the same for every wait. */
static const char *reason_in_kernel(const struct trace_context *context)
{
    for (; context && region_is_in_kernel(context->region); context = context->parent)
        if (!strstr(context->region->name, "schedule") && !strstr(context->region->name, "cond_resched"))
            return context->region->name;
    return NULL;
}

static struct cell text_or_empty(const char *text)
{
    return text ? CELL_TEXT(text) : CELL_EMPTY;
}

static void add_waits(struct table *table, GHashTable *rows, const struct wait_sums *sums,
                      const struct waits *waits)
{
    const struct trace_context *stack = waits->context->parent;
    const struct trace_context *own = context_own_code(stack);
    g_autofree char *folded = sums->by == BY_STACK ? context_fold(stack) : NULL;
    const char *texts[COLUMN_COUNT] = {
        [FUNCTION] = own     ? own->region->name
                     : stack ? NULL
                             : "[no stack]",
        [KERNEL_FUNCTION] = reason_in_kernel(stack),
        [STATE] = state_names[waits->context->region->state],
        [WOKEN_BY] = waits->woken_by,
        [GROUP] = folded ? folded : waits->thread,
    };
    struct cell cells[COLUMN_COUNT];
    GString *key = g_string_new(NULL);
    for (int i = 0; i < COLUMN_COUNT; i++) {
        cells[i] = text_or_empty(texts[i]);
        g_string_append_printf(key, "%s\n", texts[i] ? texts[i] : "");
    }
    struct cell *row = g_hash_table_lookup(rows, key->str);
    if (!row) {
        cells[WAITS] = CELL_INTEGER(0);
        cells[TOTAL_S] = cells[MAX_S] = CELL_REAL(0);
        table_add_row(table, cells);
        row = table->rows->pdata[table->rows->len - 1];
    }
    g_hash_table_insert(rows, g_string_free(key, FALSE), row);
    row[WAITS].integer += (int64_t)waits->count;
    row[TOTAL_S].real += (double)waits->total_ns / NS_PER_S;
    row[MAX_S].real = MAX(row[MAX_S].real, (double)waits->most_ns / NS_PER_S);
}

static struct table *tabulate(const struct wait_sums *sums)
{
    struct table *table = table_new(columns, GROUP);
    if (sums->by != BY_FUNCTION)
        table_add_column(table, (struct column){groupings[sums->by], COLUMN_TEXT}, groupings[sums->by]);
    g_autoptr(GHashTable) rows = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct waits all = {0};
    bool has_stacks = false;
    for (guint i = 0; i < sums->waits.all->len; i++) {
        const struct waits *waits = sums->waits.all->pdata[i];
        add_waits(table, rows, sums, waits);
        all.count += waits->count;
        all.total_ns += waits->total_ns;
        has_stacks |= waits->context->parent || waits->woken_by;
    }
    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        uint64_t total_ns = sums->thinned_ns[state];
        struct cell cells[COLUMN_COUNT];
        for (int i = 0; i < COLUMN_COUNT; i++)
            cells[i] = text_or_empty(i == FUNCTION ? "[thinned]" : i == STATE ? state_names[state] : NULL);
        cells[TOTAL_S] = CELL_REAL((double)total_ns / NS_PER_S);
        if (total_ns)
            table_add_row(table, cells);
        all.total_ns += total_ns;
    }
    table_sort(table, TOTAL_S);
    table->caption =
        g_strdup_printf("%.3f s off the CPU in %" PRIu64 " waits%s", (double)all.total_ns / NS_PER_S,
                        all.count, has_stacks ? "" : HINT(". For their stacks, record with ", "--off-cpu"));
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct walker_visitor visitor = {
        .thread_begin = on_thread_begin, .state_change = on_state_change, .stay = on_stay};
    g_autoptr(GStringChunk) names = g_string_chunk_new(KIB);
    struct wait_sums sums = {.reader = reader,
                             .by = options->grouping,
                             .woken_by = reader_attribute(reader, "woken_by"),
                             .waits = rows_new(sizeof(struct waits)),
                             .kinds = rows_new(1),
                             .names = names};
    struct table *table = walker_run(reader, options->range, &visitor, &sums, error) ? tabulate(&sums) : NULL;
    rows_clear(&sums.waits);
    rows_clear(&sums.kinds);
    return table;
}

const struct view offcpu_view = {.name = "offcpu", .compute = compute, .groupings = groupings};
