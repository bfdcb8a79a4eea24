#include "features/counters/counter_sums.h"

#include <math.h>
#include <string.h>

#include "format/counters.h"
#include "format/tracepoints.h"
#include "report/profile_weight.h"
#include "trace/walker.h"

enum {
    COLUMNS_MAX = 64,
    TOTALS_MAX = 16384,
};

struct member_use {
    enum {
        USE_NONE,
        USE_VALUE,
        USE_HIT,
        USE_TIME,
        USE_MISSED
    } kind;
    guint event;
    uint64_t owner; /* whose value `last` is */
    double last;
};

struct counter_collector {
    struct counter_sums *sums;
    enum counter_grouping grouping;
    GHashTable *event_numbers; /* plus one, by scope and name */
    GPtrArray *uses;           /* by metric: one for each member, or NULL */
    GHashTable *rows_by_key;

    uint64_t owner;                 /* counts the locations and threads so far */
    struct counter_row *row;        /* of this thread or CPU, once it has a value */
    struct counter_row *pending;    /* since the thread's last sample */
    struct counter_row **functions; /* by region */
};

/* False when it has no number, and gets none. */
static bool find_event(struct counter_collector *collector, const struct trace_metric *metric,
                       const struct trace_member *member, const char *suffix, struct member_use *use)
{
    g_autofree char *name = g_strndup(member->name, strlen(member->name) - strlen(suffix));
    g_autofree char *key =
        g_strdup_printf("%d %s\n%s", use->kind == USE_HIT, metric->scope ? metric->scope : "", name);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(collector->event_numbers, key));
    GArray *events = collector->sums->events;
    if (!number && use->kind != USE_MISSED) {
        if (events->len == (collector->grouping == BY_TOTALS ? TOTALS_MAX : COLUMNS_MAX)) {
            collector->sums->events_left_out++;
            return false;
        }
        struct counted_event event = {g_steal_pointer(&name), member->unit, metric->scope,
                                      use->kind == USE_HIT};
        number = g_array_append_val(events, event)->len;
        g_hash_table_insert(collector->event_numbers, g_steal_pointer(&key), GUINT_TO_POINTER(number));
    }
    use->event = number - 1;
    return number;
}

static int use_of(const struct trace_member *member, bool among_counters)
{
    if (member->is_relative && g_str_has_suffix(member->name, TRACEPOINT_HIT))
        return USE_HIT;
    if (member->accumulates && g_str_has_suffix(member->name, COUNTER_MISSED))
        return USE_MISSED;
    if (!among_counters || !member->accumulates || g_str_equal(member->name, "time_running"))
        return USE_NONE;
    return g_str_equal(member->name, COUNTERS_TIME) ? USE_TIME : USE_VALUE;
}

static void claim_members(struct counter_collector *collector, const struct trace_metric *metric, int kind,
                          const char *suffix)
{
    bool among_counters = metric_is_of_counters(metric);
    struct member_use **uses = (struct member_use **)&collector->uses->pdata[metric->index];
    for (uint32_t i = 0; i < metric->member_count; i++) {
        struct member_use use = {.kind = kind};
        if (use_of(metric->members[i], among_counters) != kind ||
            (kind != USE_TIME && !find_event(collector, metric, metric->members[i], suffix, &use)))
            continue;
        if (!*uses)
            *uses = g_new0(struct member_use, metric->member_count);
        (*uses)[i] = use;
    }
}

/* A class with instances has no events of its own. */
static GHashTable *find_instantiated(const GPtrArray *metrics)
{
    GHashTable *member_lists = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < metrics->len; i++) {
        const struct trace_metric *metric = metrics->pdata[i];
        if (metric->scope)
            g_hash_table_add(member_lists, metric->members);
    }
    return member_lists;
}

static void claim_metrics(struct counter_collector *collector, const GPtrArray *metrics)
{
    static const struct {
        int kind;
        const char *suffix;
    } passes[] = {{USE_VALUE, ""}, {USE_TIME, ""}, {USE_MISSED, COUNTER_MISSED}, {USE_HIT, TRACEPOINT_HIT}};
    g_autoptr(GHashTable) instantiated = find_instantiated(metrics);
    g_ptr_array_set_size(collector->uses, (int)metrics->len);
    for (size_t pass = 0; pass < G_N_ELEMENTS(passes); pass++) {
        /* Only the idle task's hits are on a CPU. */
        if (passes[pass].kind == USE_HIT && collector->grouping == BY_CPU)
            continue;
        for (guint i = 0; i < metrics->len; i++) {
            const struct trace_metric *metric = metrics->pdata[i];
            if (metric->scope ? collector->grouping == BY_TOTALS
                              : !g_hash_table_contains(instantiated, metric->members))
                claim_members(collector, metric, passes[pass].kind, passes[pass].suffix);
        }
    }
}

static size_t row_bytes(const struct counter_collector *collector)
{
    return sizeof(struct counter_row) + collector->sums->events->len * sizeof(struct counter_sum);
}

/* Takes the key, which is NULL for a row that is never shared. */
static struct counter_row *find_row(struct counter_collector *collector, char *key,
                                    const struct counter_row *fresh)
{
    struct counter_row *row = key ? g_hash_table_lookup(collector->rows_by_key, key) : NULL;
    if (!row) {
        row = g_malloc0(row_bytes(collector));
        *row = *fresh;
        g_ptr_array_add(collector->sums->rows, row);
    }
    if (key)
        g_hash_table_insert(collector->rows_by_key, key, row);
    return row;
}

static struct counter_row *function_row(struct counter_collector *collector, const char *name,
                                        const char *binary)
{
    return find_row(collector, g_strconcat(name, "\n", binary, NULL),
                    &(struct counter_row){.name = name, .binary = binary});
}

static struct counter_row *current_row(struct counter_collector *collector, const struct walker *walker)
{
    const struct trace_thread *thread = &walker->thread;
    if (collector->row)
        return collector->row;
    switch (collector->grouping) {
    case BY_TOTALS:
        return collector->row = collector->sums->rows->pdata[0];
    case BY_FUNCTION:
        return collector->row = collector->pending;
    case BY_THREAD:
        return collector->row = find_row(
                   collector, NULL,
                   &(struct counter_row){.name = thread->comm, .pid = thread->pid, .tid = thread->tid});
    case BY_PROCESS:
        return collector->row =
                   find_row(collector, g_strdup_printf("%" G_GUINT64_FORMAT, thread->process),
                            &(struct counter_row){.name = thread->process_comm, .pid = thread->pid});
    default:
        return collector->row =
                   find_row(collector, NULL, &(struct counter_row){.name = walker->location->name});
    }
}

/* A CPU's counters repeat those of its threads. */
static bool belongs(const struct counter_collector *collector, const struct walker *walker,
                    const struct trace_metric *metric, const struct member_use *use)
{
    if (collector->grouping == BY_TOTALS)
        return walker->in_thread || metric->scope || use->kind == USE_HIT;
    return walker->in_thread != (collector->grouping == BY_CPU);
}

static void cover(struct counter_row *row, const struct trace_metric *metric, const struct member_use *uses,
                  double seconds)
{
    row->covered_s += metric->scope ? 0 : seconds;
    for (uint32_t i = 0; i < metric->member_count; i++)
        if (uses[i].kind == USE_VALUE)
            row->sums[uses[i].event].covered_s += seconds;
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct counter_collector *collector = self;
    struct member_use *uses = collector->uses->pdata[metric->index];
    for (uint32_t i = 0; uses && i < metric->member_count; i++) {
        struct member_use *use = &uses[i];
        if (use->kind == USE_NONE || !isfinite(values[i]) || !belongs(collector, walker, metric, use))
            continue;
        double gain = values[i] - (use->kind != USE_HIT && use->owner == collector->owner ? use->last : 0);
        use->owner = collector->owner;
        use->last = values[i];
        if (!time_range_contains(walker->range, walker->time))
            continue;
        struct counter_row *row = current_row(collector, walker);
        if (use->kind == USE_TIME)
            cover(row, metric, uses, gain);
        else if (use->kind == USE_MISSED)
            row->sums[use->event].missed_s += gain;
        else
            row->sums[use->event].value += gain;
    }
}

static void move_pending(struct counter_collector *collector, struct counter_row *row)
{
    const struct counter_row *pending = collector->pending;
    row->covered_s += pending->covered_s;
    for (guint i = 0; i < collector->sums->events->len; i++) {
        row->sums[i].value += pending->sums[i].value;
        row->sums[i].covered_s += pending->sums[i].covered_s;
        row->sums[i].missed_s += pending->sums[i].missed_s;
    }
    memset(collector->pending, 0, row_bytes(collector));
    collector->row = NULL;
}

static void on_sample(void *self, const struct walker *walker, const struct trace_context *context,
                      G_GNUC_UNUSED const struct trace_generator *generator, G_GNUC_UNUSED double weight)
{
    struct counter_collector *collector = self;
    if (!walker->in_thread)
        return;
    struct counter_row **row = &collector->functions[context->region->index];
    if (!*row)
        *row = function_row(collector, context->region->name, context->region->binary);
    (*row)->samples++;
    move_pending(collector, *row);
}

static void change_owner(void *self, G_GNUC_UNUSED const struct walker *walker)
{
    struct counter_collector *collector = self;
    if (collector->row == collector->pending)
        move_pending(collector, function_row(collector, "[no sample]", ""));
    collector->row = NULL;
    collector->owner++;
}

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    change_owner(self, walker);
}

static void clear_event(void *event)
{
    g_free(((struct counted_event *)event)->name);
}

bool counter_sums_collect(struct counter_sums *sums, struct reader *reader, struct time_range range,
                          enum counter_grouping grouping, GError **error)
{
    const struct trace *trace = reader_trace(reader);
    *sums = (struct counter_sums){.events = g_array_new(FALSE, FALSE, sizeof(struct counted_event)),
                                  .rows = g_ptr_array_new_with_free_func(g_free)};
    g_array_set_clear_func(sums->events, clear_event);
    g_autoptr(GHashTable) event_numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) rows_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) uses = g_ptr_array_new_with_free_func(g_free);
    struct counter_collector collector = {sums, grouping, event_numbers, uses, .rows_by_key = rows_by_key};
    claim_metrics(&collector, trace->metrics);
    if (sums->events->len == 0)
        return true;
    if (grouping == BY_TOTALS)
        find_row(&collector, NULL, &(struct counter_row){0});
    collector.pending = g_malloc0(row_bytes(&collector));
    collector.functions = g_new0(struct counter_row *, trace->regions->len);
    const struct walker_visitor visitor = {
        .location_begin = change_owner,
        .thread_begin = change_owner,
        .thread_end = on_thread_end,
        .sample = grouping == BY_FUNCTION ? on_sample : NULL,
        .metric = on_metric,
    };
    bool visited = walker_run(reader, range, &visitor, &collector, error);
    g_free(collector.functions);
    g_free(collector.pending);
    return visited;
}

void counter_sums_clear(struct counter_sums *sums)
{
    g_array_unref(sums->events);
    g_ptr_array_unref(sums->rows);
}
