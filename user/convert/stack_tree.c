#include "convert/stack_tree.h"

enum {
    RECENT_MAX = 700000,
    PREFETCH_AHEAD = 8
};

/* The stack of the sample at hand, outermost frame first. */
struct stack_path {
    uint32_t depth;
    uint32_t placed; /* outer frames whose node is known */
    struct frame frames[STACK_DEPTH_MAX];
    uint32_t nodes[STACK_DEPTH_MAX];
};

struct hashed_stack {
    struct stack_change change; /* without fields when it is malformed */
    uint64_t hash;
    uint32_t node;
};

void stack_tree_init(struct stack_tree *tree, struct frames *frames)
{
    *tree =
        (struct stack_tree){.frames = frames, .nodes = g_array_new(FALSE, FALSE, sizeof(struct stack_node))};
    tree->path = g_new0(struct stack_path, 1);
    tree->folded = g_array_new(FALSE, FALSE, sizeof(struct frame));
    g_mutex_init(&tree->lock);
}

static void stop_growing(struct stack_tree *tree)
{
    pair_map_clear(&tree->children);
    pair_map_clear(&tree->recent);
}

void stack_tree_clear(struct stack_tree *tree)
{
    stop_growing(tree);
    g_array_unref(tree->nodes);
    g_free(tree->contexts);
    g_free(tree->path);
    g_array_unref(tree->folded);
    g_mutex_clear(&tree->lock);
}

static void hash_stacks(const struct journal_entry *samples, size_t count, struct hashed_stack *stacks)
{
    uint64_t hashes[STACK_DEPTH_MAX + 1]; /* by depth */
    hashes[0] = 0;
    uint32_t depth = 0;
    for (size_t i = 0; i < count; i++) {
        struct stack_change change;
        stacks[i] = (struct hashed_stack){.node = NO_REFERENCE};
        if (!stack_decode(&samples[i], SAMPLE_STACK, &change) || change.shared > depth)
            continue;
        uint64_t hash = hashes[change.shared];
        for (depth = change.shared; depth < change.shared + change.added; hashes[++depth] = hash) {
            struct frame frame = stack_change_frame(&change, depth - change.shared);
            hash = pair_hash(hash ^ pair_hash(frame.address, frame.binary), 1);
        }
        stacks[i].change = change;
        stacks[i].hash = hash;
    }
}

static void follow(struct stack_path *path, const struct stack_change *change)
{
    path->depth = change->shared + change->added;
    path->placed = MIN(path->placed, change->shared);
    for (uint32_t i = 0; i < change->added; i++)
        path->frames[change->shared + i] = stack_change_frame(change, i);
}

static uint32_t child_of(struct stack_tree *tree, uint32_t parent, struct frame frame)
{
    struct stack_node node = {parent, frames_number(tree->frames, frame), 0};
    uint32_t *slot = pair_map_claim(&tree->children, node.parent, node.frame);
    if (!*slot)
        *slot = g_array_append_val(tree->nodes, node)->len;
    return *slot - 1;
}

static uint32_t place(struct stack_tree *tree, struct stack_path *path)
{
    if (tree->folding && stack_folding_apply(tree->folding, path->frames, path->depth, tree->folded)) {
        uint32_t node = NO_REFERENCE;
        for (guint level = 0; level < tree->folded->len; level++)
            node = child_of(tree, node, g_array_index(tree->folded, struct frame, level));
        return node;
    }
    for (uint32_t level = path->placed; level < path->depth; level++)
        path->nodes[level] =
            child_of(tree, level ? path->nodes[level - 1] : NO_REFERENCE, path->frames[level]);
    path->placed = path->depth;
    return path->nodes[path->depth - 1];
}

static void find_nodes(struct stack_tree *tree, struct hashed_stack *stacks, size_t count)
{
    struct stack_path *path = tree->path;
    path->placed = 0;
    size_t followed = 0; /* the path is brought up to date only for a stack that is new */
    if (tree->recent.used >= RECENT_MAX)
        pair_map_clear(&tree->recent);
    for (size_t i = 0; i < count; i++) {
        pair_map_prefetch(&tree->recent, stacks[MIN(i + PREFETCH_AHEAD, count - 1)].hash, 0);
        if (!stacks[i].change.fields)
            continue;
        uint32_t *known = pair_map_claim(&tree->recent, stacks[i].hash, 0);
        if (!*known) {
            for (; followed <= i; followed++)
                if (stacks[followed].change.fields)
                    follow(path, &stacks[followed].change);
            *known = place(tree, path) + 1;
        }
        stacks[i].node = *known - 1;
        prefetch(stack_tree_node(tree, stacks[i].node));
    }
}

static bool is_in_interrupt(const struct stack_tree *tree, uint32_t node)
{
    while (node != NO_REFERENCE && !frames_enters_interrupt(tree->frames, stack_tree_node(tree, node)->frame))
        node = stack_tree_node(tree, node)->parent;
    return node != NO_REFERENCE;
}

static uint64_t count_sample(struct stack_tree *tree, const struct journal_entry *sample, uint32_t node)
{
    if (node == NO_REFERENCE)
        return DIGESTED_MALFORMED;
    if (sample->fields[SAMPLE_TID] == TID_IDLE && !is_in_interrupt(tree, node))
        return DIGESTED_IDLE;
    stack_tree_node(tree, node)->samples++;
    return DIGESTED_FIRST_NODE + (uint64_t)node;
}

void stack_tree_digest(void *context, struct journal_entry *samples, size_t count)
{
    struct stack_tree *tree = context;
    struct hashed_stack *stacks = g_new(struct hashed_stack, count);
    hash_stacks(samples, count, stacks);
    g_mutex_lock(&tree->lock);
    if (!tree->is_over_limit)
        find_nodes(tree, stacks, count);
    tree->stack_count += count;
    if (tree->is_limited && tree->nodes->len > contexts_allowed(tree->stack_count))
        tree->is_over_limit = true;
    for (size_t i = 0; i < count; i++) {
        if (samples[i].field_count <= SAMPLE_STACK)
            continue;
        ((uint64_t *)samples[i].fields)[SAMPLE_STACK] = count_sample(tree, &samples[i], stacks[i].node);
        samples[i].field_count = SAMPLE_STACK + 1;
    }
    g_mutex_unlock(&tree->lock);
    g_free(stacks);
}

void stack_tree_uncount(struct stack_tree *tree, uint32_t node)
{
    g_mutex_lock(&tree->lock);
    stack_tree_node(tree, node)->samples--;
    g_mutex_unlock(&tree->lock);
}

uint64_t stack_tree_count_contexts(const struct stack_tree *tree)
{
    uint64_t count = 0;
    for (guint i = 0; i < tree->nodes->len; i++)
        count += frames_sites(tree->frames, stack_tree_node(tree, i)->frame).count;
    return count;
}

void stack_tree_resolve(struct stack_tree *tree)
{
    stop_growing(tree);
    uint32_t count = tree->nodes->len;
    /* A parent stands before its children. Only the callers of a sample become contexts. */
    uint32_t *as_caller = g_new0(uint32_t, count + 1);
    for (uint32_t i = count; i-- > 0;) {
        const struct stack_node *node = stack_tree_node(tree, i);
        if ((node->samples || as_caller[i]) && node->parent != NO_REFERENCE)
            as_caller[node->parent] = true;
    }
    tree->contexts = g_new(uint32_t, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        const struct stack_node *node = stack_tree_node(tree, i);
        uint32_t parent = node->parent == NO_REFERENCE ? NO_REFERENCE : as_caller[node->parent];
        if (as_caller[i])
            as_caller[i] = frames_context(tree->frames, parent, node->frame, false);
        tree->contexts[i] =
            node->samples ? frames_context(tree->frames, parent, node->frame, true) : NO_REFERENCE;
    }
    g_free(as_caller);
}
