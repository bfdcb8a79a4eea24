#include "archive/stack_tree.h"

enum {
    RECENT_MAX = 700000
};

struct path_step {
    struct frame frame;
    uint64_t hash; /* of the stack down to here */
    uint32_t node;
};

struct stack_path {
    struct path_step *steps; /* outermost first */
    uint32_t depth;
    uint32_t capacity;
    uint32_t placed; /* outer steps whose node is known */
};

void stack_tree_init(struct stack_tree *tree, struct frames *frames)
{
    *tree =
        (struct stack_tree){.frames = frames, .nodes = g_array_new(FALSE, FALSE, sizeof(struct stack_node))};
}

static void stop_growing(struct stack_tree *tree)
{
    while (tree->path_count > 0)
        g_free(tree->paths[--tree->path_count].steps);
    g_clear_pointer(&tree->paths, g_free);
    pair_map_clear(&tree->children);
    pair_map_clear(&tree->recent);
}

void stack_tree_clear(struct stack_tree *tree)
{
    stop_growing(tree);
    g_array_unref(tree->nodes);
    g_free(tree->contexts);
}

static struct stack_path *path_of(struct stack_tree *tree, uint32_t cpu)
{
    if (cpu >= tree->path_count)
        tree->paths = g_renew(struct stack_path, tree->paths, cpu + 1);
    while (tree->path_count <= cpu)
        tree->paths[tree->path_count++] = (struct stack_path){0};
    return &tree->paths[cpu];
}

static void apply_change(struct stack_path *path, const struct stack_change *change)
{
    path->depth = change->shared + change->added;
    path->placed = MIN(path->placed, change->shared);
    if (path->depth > path->capacity) {
        path->capacity = 2 * path->depth;
        path->steps = g_renew(struct path_step, path->steps, path->capacity);
    }
    uint64_t hash = change->shared ? path->steps[change->shared - 1].hash : 0;
    for (uint32_t i = 0; i < change->added; i++) {
        struct path_step *step = &path->steps[change->shared + i];
        step->frame = stack_change_frame(change, i);
        step->hash = hash = pair_hash(hash ^ pair_hash(step->frame.address, step->frame.binary), 1);
    }
}

static uint32_t place(struct stack_tree *tree, struct stack_path *path)
{
    for (; path->placed < path->depth; path->placed++) {
        struct path_step *step = &path->steps[path->placed];
        struct stack_node node = {path->placed ? step[-1].node : NO_REFERENCE,
                                  frames_number(tree->frames, step->frame), 0};
        uint32_t *slot = pair_map_claim(&tree->children, node.parent, node.frame);
        if (!*slot)
            *slot = g_array_append_val(tree->nodes, node)->len;
        step->node = *slot - 1;
    }
    return path->steps[path->depth - 1].node;
}

uint32_t stack_tree_add(struct stack_tree *tree, const struct journal_entry *sample)
{
    struct stack_path *path = path_of(tree, sample->cpu);
    struct stack_change change;
    if (!stack_decode(sample, SAMPLE_STACK, &change) || change.shared > path->depth)
        return NO_REFERENCE;
    apply_change(path, &change);
    if (tree->recent.used >= RECENT_MAX)
        pair_map_clear(&tree->recent);
    const struct path_step *leaf = &path->steps[path->depth - 1];
    uint32_t *known = pair_map_claim(&tree->recent, leaf->hash, (uint32_t)leaf->frame.address);
    if (!*known)
        *known = place(tree, path) + 1;
    return *known - 1;
}

bool stack_tree_in_interrupt(const struct stack_tree *tree, uint32_t node)
{
    while (node != NO_REFERENCE && !frames_enters_interrupt(tree->frames, stack_tree_node(tree, node)->frame))
        node = stack_tree_node(tree, node)->parent;
    return node != NO_REFERENCE;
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
