/* The view `tree`: the sampled stacks merged by function, from the outermost frame down or from the innermost
 * up. */
#include "base/pair_map.h"
#include "report/code_sums.h"

enum {
    FUNCTION,
    COSTS,
    BINARY = COSTS + COST_COLUMNS,
    DEPTH,
    ID,
    PARENT_ID,
    COLUMN_COUNT = PARENT_ID + 1 + EVENT_COLUMNS,
};

enum {
    BY_CALLEE,
    BY_CALLER,
};

enum {
    TOP = 0,               /* the node above all roots; also "none" among children and siblings */
    CALLERS_FOLLOWED = 64, /* every stack makes its own path upwards, so that tree needs a bound */
    TEXT_ROWS = 50,
};

/* Parents come before their children. */
struct tree_node {
    struct code_sum sum;
    uint32_t parent;
    uint32_t depth;
    uint32_t first_child;
    uint32_t next_sibling;
    uint32_t id;
};

struct tree {
    const struct profile *profile;
    GArray *nodes;
    struct pair_map children;
};

static struct tree_node *node_at(const struct tree *tree, uint32_t index)
{
    return &g_array_index(tree->nodes, struct tree_node, index);
}

static uint32_t child_for(struct tree *tree, uint32_t parent, const struct trace_context *context)
{
    uint32_t *slot = pair_map_claim(&tree->children, parent, profile_function(tree->profile, context));
    if (!*slot) {
        struct tree_node node = {.sum.example = context,
                                 .parent = parent,
                                 .depth = parent == TOP ? 0 : node_at(tree, parent)->depth + 1};
        *slot = g_array_append_val(tree->nodes, node)->len - 1;
    }
    return *slot;
}

/* The roots are the outermost frames that --function lets through. */
static void grow_downwards(struct tree *tree)
{
    const struct profile *profile = tree->profile;
    const struct trace *trace = profile->trace;
    uint32_t *places = g_new0(uint32_t, trace->context_count + 1);
    for (uint32_t i = 0; i < trace->context_count; i++) {
        const struct trace_context *context = &trace->contexts[i];
        uint32_t parent = context->parent ? places[trace_context_index(trace, context->parent)] : TOP;
        if (parent == TOP && !profile->picked[context->region->index])
            continue;
        places[i] = child_for(tree, parent, context);
        cost_add(&node_at(tree, places[i])->sum.self, &profile->costs[i]);
        cost_add(&node_at(tree, places[i])->sum.total, &profile->costs[i]);
    }
    g_free(places);
    for (uint32_t i = tree->nodes->len; --i > TOP;)
        cost_add(&node_at(tree, node_at(tree, i)->parent)->sum.total, &node_at(tree, i)->sum.total);
}

/* Each sample starts at its innermost frame that --function lets through. */
static void grow_upwards(struct tree *tree)
{
    const struct profile *profile = tree->profile;
    const struct trace *trace = profile->trace;
    struct cost *below = g_new0(struct cost, trace->context_count + 1);
    for (uint32_t i = trace->context_count; i-- > 0;) {
        const struct trace_context *context = &trace->contexts[i];
        cost_add(&below[i], &profile->costs[i]);
        if (!profile->picked[context->region->index]) {
            if (context->parent)
                cost_add(&below[trace_context_index(trace, context->parent)], &below[i]);
            continue;
        }
        uint32_t place = TOP;
        for (int depth = 0; below[i].samples && context && depth <= CALLERS_FOLLOWED;
             depth++, context = context->parent) {
            place = child_for(tree, place, context);
            cost_add(&node_at(tree, place)->sum.self, &profile->costs[i]);
            cost_add(&node_at(tree, place)->sum.total, &below[i]);
        }
    }
    g_free(below);
}

static int compare_nodes(const void *one, const void *other, void *data)
{
    const struct tree *tree = data;
    double difference = profile_weight(tree->profile, &node_at(tree, *(const uint32_t *)other)->sum.total) -
                        profile_weight(tree->profile, &node_at(tree, *(const uint32_t *)one)->sum.total);
    return (difference > 0) - (difference < 0);
}

/* Links the heaviest nodes, which take their ancestors with them. Returns how many are left out. */
static size_t link_heaviest(struct tree *tree, size_t limit)
{
    g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t i = TOP + 1; i < tree->nodes->len; i++)
        if (node_at(tree, i)->sum.total.samples)
            g_array_append_val(order, i);
    g_array_sort_with_data(order, compare_nodes, tree);
    size_t kept = limit ? MIN(limit, order->len) : order->len;
    for (size_t i = kept; i-- > 0;) {
        uint32_t index = g_array_index(order, uint32_t, i);
        struct tree_node *parent = node_at(tree, node_at(tree, index)->parent);
        node_at(tree, index)->next_sibling = parent->first_child;
        parent->first_child = index;
    }
    return order->len - kept;
}

static void add_node(struct table *table, const struct tree *tree, struct tree_node *node)
{
    const struct trace_region *region = node->sum.example->region;
    node->id = table->rows->len + 1;
    struct cell cells[COLUMN_COUNT] = {
        [FUNCTION] = CELL_TEXT(region->name),
        [BINARY] = text_or_empty(region->binary),
        [DEPTH] = CELL_INTEGER(node->depth),
        [ID] = CELL_INTEGER(node->id),
        [PARENT_ID] = node->parent == TOP ? CELL_EMPTY : CELL_INTEGER(node_at(tree, node->parent)->id),
    };
    cost_add_row(table, cells, COSTS, tree->profile, &node->sum);
}

static void add_nodes(struct table *table, const struct tree *tree)
{
    for (uint32_t index = node_at(tree, TOP)->first_child; index != TOP;) {
        add_node(table, tree, node_at(tree, index));
        if (node_at(tree, index)->first_child) {
            index = node_at(tree, index)->first_child;
            continue;
        }
        while (index != TOP && !node_at(tree, index)->next_sibling)
            index = node_at(tree, index)->parent;
        index = node_at(tree, index)->next_sibling;
    }
}

static struct table *tabulate(const struct profile *profile, const struct view_options *options)
{
    struct table *table = table_new(&(struct column){"function", COLUMN_TEXT}, 1);
    cost_add_columns(table);
    table_add_column(table, (struct column){"binary", COLUMN_PATH}, "binary");
    table_add_column(table, (struct column){"depth", COLUMN_INTEGER}, NULL);
    table_add_column(table, (struct column){"id", COLUMN_INTEGER}, NULL);
    table_add_column(table, (struct column){"parent_id", COLUMN_INTEGER}, NULL);
    cost_add_event_columns(table, profile);
    table_hide_column(table, COSTS + COST_SAMPLES);
    table->depth_column = DEPTH;

    struct tree tree = {.profile = profile, .nodes = g_array_new(FALSE, TRUE, sizeof(struct tree_node))};
    g_array_set_size(tree.nodes, TOP + 1);
    (options->grouping == BY_CALLER ? grow_upwards : grow_downwards)(&tree);
    pair_map_clear(&tree.children);
    table->rows_omitted = link_heaviest(&tree, options->row_limit);
    add_nodes(table, &tree);
    g_array_unref(tree.nodes);
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    return code_view_compute(reader, options, tabulate, error);
}

const struct view tree_view = {
    .name = "tree",
    .compute = compute,
    .groupings = (const char *const[]){[BY_CALLEE] = "callee", [BY_CALLER] = "caller", NULL},
    .traits = VIEW_OF_CODE,
    .text_rows = TEXT_ROWS,
};
