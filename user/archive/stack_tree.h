/* Every distinct stack of a journal, as a tree of frames. Stacks get their contexts once the frames have
 * names. */
#pragma once

#include "archive/frames.h"

struct stack_node {
    uint32_t parent; /* or NO_REFERENCE */
    uint32_t frame;
    uint64_t samples;
};

struct stack_tree {
    struct frames *frames;
    GArray *nodes;
    uint32_t *contexts; /* by node, for those with samples; NULL until it is resolved */

    struct pair_map children;
    struct pair_map recent;   /* whole stacks by their hash: one look-up in place of two for each frame */
    struct stack_path *paths; /* each CPU's present stack */
    uint32_t path_count;
};

void stack_tree_init(struct stack_tree *tree, struct frames *frames);
void stack_tree_clear(struct stack_tree *tree);

/* The node of a sample; each CPU's must come in order. NO_REFERENCE when its stack is malformed. */
uint32_t stack_tree_add(struct stack_tree *tree, const struct journal_entry *sample);

bool stack_tree_in_interrupt(const struct stack_tree *tree, uint32_t node);

/* After the frames have been named. Nothing more can be added. */
void stack_tree_resolve(struct stack_tree *tree);

static inline struct stack_node *stack_tree_node(const struct stack_tree *tree, uint32_t node)
{
    return &g_array_index(tree->nodes, struct stack_node, node);
}
