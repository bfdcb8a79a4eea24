#include "tools/html/call_tree.h"

#include "base/pair_map.h"

#define NODE(nodes, index) (&g_array_index(nodes, struct call_node, index))

static void add(struct sampled *sum, struct sampled part)
{
    sum->weight += part.weight;
    sum->count += part.count;
}

static GArray *new_nodes(void)
{
    return g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct call_node)), 1);
}

static uint32_t child_of(GArray *nodes, struct pair_map *children, uint32_t parent, uint32_t label)
{
    uint32_t *child = pair_map_claim(children, parent, label);
    if (!*child) {
        *child = nodes->len;
        g_array_append_val(nodes, ((struct call_node){.parent = parent, .label = label}));
    }
    return *child;
}

/* Contexts that differ only in their lines become one node. */
static void grow(struct call_tree *tree, const struct model *model)
{
    const struct trace *trace = model->trace;
    bool *is_needed = g_new0(bool, trace->context_count + 1);
    for (uint32_t i = trace->context_count; i-- > 0;) {
        is_needed[i] |= model->sampled[i].count > 0;
        if (is_needed[i] && trace->contexts[i].parent)
            is_needed[trace_context_index(trace, trace->contexts[i].parent)] = true;
    }
    struct pair_map children = {0};
    for (uint32_t i = 0; i < trace->context_count; i++) {
        const struct trace_context *context = &trace->contexts[i];
        if (!is_needed[i])
            continue;
        uint32_t parent =
            context->parent ? tree->node_of_context[trace_context_index(trace, context->parent)] : 0;
        uint32_t node =
            child_of(tree->nodes, &children, parent, labels_region_key(model->labels, context->region));
        tree->node_of_context[i] = node;
        add(&NODE(tree->nodes, node)->self, model->sampled[i]);
    }
    pair_map_clear(&children);
    g_free(is_needed);
}

static struct sampled *sum_subtrees(const GArray *nodes)
{
    struct sampled *subtrees = g_new0(struct sampled, nodes->len);
    for (guint i = nodes->len; i-- > 1;) {
        add(&subtrees[i], NODE(nodes, i)->self);
        add(&subtrees[NODE(nodes, i)->parent], subtrees[i]);
    }
    return subtrees;
}

/* Depth first, so that it knows whether a function is already on the stack. */
static struct function_total *sum_functions(const GArray *nodes, const struct sampled *subtrees,
                                            uint32_t label_count)
{
    struct function_total *functions = g_new0(struct function_total, label_count);
    uint32_t *open_frames = g_new0(uint32_t, label_count);
    uint32_t *next_child = g_new0(uint32_t, nodes->len), *next_sibling = g_new0(uint32_t, nodes->len);
    for (guint i = 1; i < nodes->len; i++) {
        next_sibling[i] = next_child[NODE(nodes, i)->parent];
        next_child[NODE(nodes, i)->parent] = i;
    }
    for (uint32_t at = 0; at || next_child[0];) {
        uint32_t child = next_child[at];
        if (child) {
            next_child[at] = next_sibling[child];
            open_frames[NODE(nodes, child)->label]++;
            at = child;
            continue;
        }
        const struct call_node *node = NODE(nodes, at);
        add(&functions[node->label].self, node->self);
        if (--open_frames[node->label] == 0)
            add(&functions[node->label].total, subtrees[at]);
        at = node->parent;
    }
    g_free(open_frames);
    g_free(next_child);
    g_free(next_sibling);
    return functions;
}

static void list_functions(struct call_tree *tree, const struct sampled *subtrees, uint32_t label_count)
{
    struct function_total *functions = sum_functions(tree->nodes, subtrees, label_count);
    for (uint32_t label = 0; label < label_count; label++) {
        struct function_total *function = &functions[label];
        if (label != LABEL_RARE && function->total.count < tree->rare_below) {
            add(&functions[LABEL_RARE].self, function->self);
            add(&functions[LABEL_RARE].total, function->self);
            function->total.count = 0;
        }
    }
    for (uint32_t label = 0; label < label_count; label++) {
        functions[label].label = label;
        if (functions[label].total.count)
            g_array_append_val(tree->functions, functions[label]);
    }
    g_free(functions);
}

static uint64_t choose_rarity(const GArray *nodes, const struct sampled *subtrees, size_t most_nodes)
{
    if (nodes->len <= most_nodes)
        return 0;
    for (uint64_t rare_below = 2;; rare_below += rare_below / 2) {
        size_t kept = 0;
        for (guint i = 1; i < nodes->len; i++)
            kept += subtrees[i].count >= rare_below;
        /* Each may get a child for its rare ones. */
        if (kept <= most_nodes / 2)
            return rare_below;
    }
}

static void cut(struct call_tree *tree, const struct sampled *subtrees, uint32_t context_count)
{
    g_autoptr(GArray) whole = tree->nodes;
    tree->nodes = new_nodes();
    uint32_t *moved_to = g_new0(uint32_t, whole->len);
    struct pair_map children = {0};
    for (guint i = 1; i < whole->len; i++) {
        const struct call_node *node = NODE(whole, i);
        uint32_t parent = moved_to[node->parent];
        bool is_in_rare = node->parent && subtrees[node->parent].count < tree->rare_below;
        uint32_t label = subtrees[i].count < tree->rare_below ? LABEL_RARE : node->label;
        moved_to[i] = is_in_rare ? parent : child_of(tree->nodes, &children, parent, label);
        add(&NODE(tree->nodes, moved_to[i])->self, node->self);
    }
    for (uint32_t i = 0; i < context_count; i++)
        tree->node_of_context[i] = moved_to[tree->node_of_context[i]];
    pair_map_clear(&children);
    g_free(moved_to);
}

struct call_tree *call_tree_new(const struct model *model, size_t most_nodes)
{
    struct call_tree *tree = g_new(struct call_tree, 1);
    *tree = (struct call_tree){.nodes = new_nodes(),
                               .node_of_context = g_new0(uint32_t, model->trace->context_count + 1),
                               .functions = g_array_new(FALSE, FALSE, sizeof(struct function_total))};
    grow(tree, model);
    struct sampled *subtrees = sum_subtrees(tree->nodes);
    tree->rare_below = choose_rarity(tree->nodes, subtrees, most_nodes);
    list_functions(tree, subtrees, labels_count(model->labels));
    if (tree->rare_below)
        cut(tree, subtrees, model->trace->context_count);
    g_free(subtrees);
    return tree;
}

void call_tree_free(struct call_tree *tree)
{
    g_array_unref(tree->nodes);
    g_array_unref(tree->functions);
    g_free(tree->node_of_context);
    g_free(tree);
}
