/* The views `callers` and `callees`: what each function costs on behalf of each one that calls it. */
#include "report/code_sums.h"
#include "report/mpi_folding.h"

enum {
    OTHER, /* the caller or the callee */
    COSTS,
    SHARE_PCT = COSTS + COST_COLUMNS,
    FUNCTION,
    BINARY,
    OTHER_BINARY,
    COLUMN_COUNT = OTHER_BINARY + 1 + EVENT_COLUMNS,
};

static bool key_of_edge(const struct profile *profile, const struct trace_context *context,
                        struct code_key *key)
{
    if (!context->parent)
        return false;
    *key = (struct code_key){profile_function(profile, context->parent), profile_function(profile, context)};
    return true;
}

struct edges {
    const struct profile *profile;
    bool lists_callers;
    const struct code_sum **functions; /* by region; NULL unless it is picked */
};

static const struct trace_context *own_end(const struct edges *edges, const struct code_sum *edge)
{
    return edges->lists_callers ? edge->example : edge->example->parent;
}

static const struct code_sum *function_of(const struct edges *edges, const struct code_sum *edge)
{
    return edges->functions[profile_function(edges->profile, own_end(edges, edge))];
}

static int heavier_first(const struct profile *profile, const struct cost *one, const struct cost *other)
{
    double difference = profile_weight(profile, other) - profile_weight(profile, one);
    return (difference > 0) - (difference < 0);
}

/* One asks who calls the functions that are hot themselves, and what is called by those that are hot in all.
 */
static int compare_edges(const void *one, const void *other, void *data)
{
    const struct edges *edges = data;
    const struct code_sum *first = *(const struct code_sum *const *)one,
                          *second = *(const struct code_sum *const *)other;
    const struct code_sum *first_function = function_of(edges, first),
                          *second_function = function_of(edges, second);
    if (first_function == second_function)
        return heavier_first(edges->profile, &first->total, &second->total);
    int order = edges->lists_callers
                    ? heavier_first(edges->profile, &first_function->self, &second_function->self)
                    : 0;
    order = order ? order : heavier_first(edges->profile, &first_function->total, &second_function->total);
    return order ? order : first_function < second_function ? 1 : -1;
}

static struct table *new_table(const struct profile *profile, bool lists_callers)
{
    struct table *table = table_new(&(struct column){lists_callers ? "caller" : "callee", COLUMN_TEXT}, 1);
    cost_add_columns(table);
    table_add_column(table, (struct column){"share_pct", COLUMN_PERCENT}, "share_pct");
    table_add_column(table, (struct column){"function", COLUMN_TEXT}, "function");
    table_add_column(table, (struct column){"binary", COLUMN_PATH}, NULL);
    table_add_column(table, (struct column){lists_callers ? "caller_binary" : "callee_binary", COLUMN_PATH},
                     NULL);
    cost_add_event_columns(table, profile);
    table_hide_column(table, COSTS + COST_SELF_PCT);
    table_hide_column(table, COSTS + COST_SAMPLES);
    return table;
}

static const struct trace_region *region_of(const struct edges *edges, const struct trace_context *context)
{
    return edges->profile->trace->regions->pdata[profile_function(edges->profile, context)];
}

static void add_edge(struct table *table, const struct edges *edges, const struct code_sum *edge)
{
    const struct trace_region *own = region_of(edges, own_end(edges, edge));
    const struct trace_region *other =
        region_of(edges, edges->lists_callers ? edge->example->parent : edge->example);
    struct cell cells[COLUMN_COUNT] = {
        [OTHER] = CELL_TEXT(other->name),
        [SHARE_PCT] = cost_share(edges->profile, &edge->total, &function_of(edges, edge)->total),
        [FUNCTION] = CELL_TEXT(own->name),
        [BINARY] = text_or_empty(own->binary),
        [OTHER_BINARY] = text_or_empty(other->binary),
    };
    cost_add_row(table, cells, COSTS, edges->profile, edge);
}

static struct table *tabulate(const struct profile *profile, bool lists_callers)
{
    g_autoptr(GArray) functions = code_sums_by(profile, code_key_of_function);
    g_autoptr(GArray) sums = code_sums_by(profile, key_of_edge);
    struct edges edges = {profile, lists_callers,
                          g_new0(const struct code_sum *, profile->trace->regions->len + 1)};
    for (guint i = 0; i < functions->len; i++) {
        const struct code_sum *function = &g_array_index(functions, struct code_sum, i);
        edges.functions[profile_function(profile, function->example)] = function;
    }
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    for (guint i = 0; i < sums->len; i++)
        if (function_of(&edges, &g_array_index(sums, struct code_sum, i)))
            g_ptr_array_add(shown, &g_array_index(sums, struct code_sum, i));
    g_ptr_array_sort_with_data(shown, compare_edges, &edges);
    struct table *table = new_table(profile, lists_callers);
    for (guint i = 0; i < shown->len; i++)
        add_edge(table, &edges, shown->pdata[i]);
    if (shown->len == 0)
        table->caption = g_strdup_printf("No sample's stack has a %s here.", table->columns[OTHER].name);
    g_free(edges.functions);
    return table;
}

static struct table *list_edges(const struct profile *profile, bool lists_callers)
{
    struct profile folded = mpi_folding_copy(profile);
    mpi_fold_wrappers(&folded);
    struct table *table = tabulate(&folded, lists_callers);
    mpi_folding_clear_copy(&folded);
    return table;
}

static struct table *list_callers(const struct profile *profile,
                                  G_GNUC_UNUSED const struct view_options *options)
{
    return list_edges(profile, true);
}

static struct table *list_callees(const struct profile *profile,
                                  G_GNUC_UNUSED const struct view_options *options)
{
    return list_edges(profile, false);
}

static struct table *compute_callers(struct reader *reader, const struct view_options *options,
                                     GError **error)
{
    return code_view_compute(reader, options, list_callers, error);
}

static struct table *compute_callees(struct reader *reader, const struct view_options *options,
                                     GError **error)
{
    return code_view_compute(reader, options, list_callees, error);
}

const struct view callers_view = {.name = "callers", .compute = compute_callers, .traits = VIEW_OF_CODE};
const struct view callees_view = {.name = "callees", .compute = compute_callees, .traits = VIEW_OF_CODE};
