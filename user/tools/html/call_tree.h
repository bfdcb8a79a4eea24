/* The sampled stacks as one tree of functions, cut to a number of nodes. */
#pragma once

#include "tools/html/model.h"

struct call_node {
    uint32_t parent;
    uint32_t label;
    struct sampled self;
};

struct function_total {
    uint32_t label;
    struct sampled self;
    struct sampled total; /* recursion counts once */
};

struct call_tree {
    GArray *nodes;             /* the root is first and has no label; parents come before their children */
    uint32_t *node_of_context; /* of those that were sampled */
    GArray *functions;         /* from the uncut tree */
    uint64_t rare_below;       /* subtrees with fewer samples became LABEL_RARE; 0 when none did */
};

struct call_tree *call_tree_new(const struct model *model, size_t most_nodes);
void call_tree_free(struct call_tree *tree);
