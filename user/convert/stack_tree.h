/* Every distinct stack of a journal, as a tree of frames. Stacks get their contexts once the frames have
 * names. */
#pragma once

#include <stdatomic.h>

#include "convert/stack_folding.h"

struct stack_node {
    uint32_t parent; /* or NO_REFERENCE */
    uint32_t frame;
    uint64_t samples;
};

struct stack_tree {
    struct frames *frames;
    GArray *nodes;
    uint32_t *contexts;            /* by node, for those with samples; NULL until it is resolved */
    struct stack_folding *folding; /* NULL where no recursion is folded */
    bool is_limited;               /* to contexts_allowed() */
    atomic_bool is_over_limit;     /* so later stacks are left out, and the tree is of no use */

    GMutex lock;
    uint64_t stack_count;
    GArray *folded;
    struct stack_path *path;
    struct pair_map children;
    struct pair_map recent; /* whole stacks by their hash: one look-up in place of two for each frame */
};

void stack_tree_init(struct stack_tree *tree, struct frames *frames);
void stack_tree_clear(struct stack_tree *tree);

/* What a digested sample has in its field SAMPLE_STACK. One with a malformed stack has 0, or no such field.
 */
enum digested_stack {
    DIGESTED_MALFORMED,
    DIGESTED_IDLE, /* of an idle CPU that was handling no interrupt */
    DIGESTED_FIRST_NODE,
};

/* A block_digest: replaces each sample's stack by its node, and counts it there. */
void stack_tree_digest(void *context, struct journal_entry *samples, size_t count);
/* For a sample that is dropped after all. */
void stack_tree_uncount(struct stack_tree *tree, uint32_t node);

/* After the frames have been named: about how many contexts it will have, with the inlined functions. */
uint64_t stack_tree_count_contexts(const struct stack_tree *tree);
/* After the frames have been named. Nothing more can be added. */
void stack_tree_resolve(struct stack_tree *tree);

static inline struct stack_node *stack_tree_node(const struct stack_tree *tree, uint32_t node)
{
    return &g_array_index(tree->nodes, struct stack_node, node);
}
