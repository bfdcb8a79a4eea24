/*
 * Contexts inside entered regions. Whatever happens inside one must descend from it, and which frames are the
 * same can be told only once they have names. Until then, each is a pending context.
 */
#pragma once

#include "convert/stack_tree.h"

enum pending_kind {
    PENDING_SAMPLE,
    PENDING_FUNCTION, /* a region that is also a frame in the stacks below it */
    PENDING_KERNEL,   /* one that is not, such as a system call: only kernel frames lie below it */
};

struct pending_context {
    uint32_t outer; /* the pending context that is entered, or NO_REFERENCE */
    uint32_t stack; /* a sample's node; a caller from nesting_caller(); or NO_REFERENCE */
    uint32_t site;  /* of the region to enter; NO_REFERENCE for a sample */
    enum pending_kind kind;
};

struct nesting {
    GArray *pending_contexts;
    uint64_t lost_stacks_found; /* once resolved: calls that had no frame at all, and got their callers */
    GArray *callers;
    uint64_t stack_count;  /* of the calls and waits that `callers` are from */
    uint64_t folded_count; /* of those */
    uint32_t *contexts;    /* by pending context; NULL until it is resolved */
    struct pair_map pending_index;
    struct pair_map frame_index;
    struct pair_map caller_index;
    GArray *frames;
};

void nesting_init(struct nesting *nesting);
void nesting_clear(struct nesting *nesting);

/* The stack of `frame` called by `caller`, which is NO_REFERENCE for the outermost. */
uint32_t nesting_caller(struct nesting *nesting, uint32_t caller, struct frame frame);

/* Equal pending contexts have one number. */
uint32_t nesting_add(struct nesting *nesting, struct pending_context pending);

/* For a call with events inside. Where its stack was lost or outgrew the copy, one of theirs may complete it.
 */
uint32_t nesting_open(struct nesting *nesting, struct pending_context pending);

/* A thread's sample, which the summary counts. */
uint32_t nesting_count_sample(struct nesting *nesting, uint32_t outer, uint32_t node,
                              enum stack_outcome outcome);

static inline uint32_t nesting_add_sample(struct nesting *nesting, uint32_t outer, uint32_t node)
{
    return nesting_add(nesting, (struct pending_context){outer, node, NO_REFERENCE, PENDING_SAMPLE});
}

/* Before the frames are named. */
void nesting_number_frames(struct nesting *nesting, struct frames *frames);
/* After they are named: about how many contexts the callers will have, with the inlined functions. */
uint64_t nesting_count_contexts(const struct nesting *nesting, const struct frames *frames);
/* After the samples' stacks are resolved. A sample takes its outer frames from the call that it is in, so
 * this corrects `outcomes`, the numbers of samples by stack_outcome. */
void nesting_resolve(struct nesting *nesting, struct catalog *catalog, const struct stack_tree *samples,
                     uint64_t *outcomes);
/* Once it is resolved, and if recursion was folded. */
struct folded_counts nesting_count_folded(const struct nesting *nesting, const struct catalog *catalog,
                                          const struct stack_tree *samples);
