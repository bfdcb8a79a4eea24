/*
 * Calling contexts that are made while events are copied: below a region that a rotation carries over, and
 * all new ones once the merged archive has many. Recursion is then folded as conversion folds it.
 */
#pragma once

#include "base/pair_map.h"
#include "format/recursion.h"

struct reference_mapping;
struct notes;

/* Of the merged archive. */
struct merged_folding {
    struct recursions *recursions;
    uint64_t events;             /* of the inputs so far */
    uint64_t stacks;             /* distinct ones that were folded */
    struct folded_counts counts; /* without what an input had folded already */
};

/* Of one input. */
struct moved_contexts {
    bool has_deferred; /* some contexts have no merged id, and are made when an event needs them */
    GArray *held;      /* definitions, which must follow the input's own */
    struct pair_map index;
    GArray *known;
    uint8_t *region_kinds;
};

struct moved_context {
    uint32_t id;
    uint32_t depth;    /* below the parent */
    uint8_t marks;     /* FOLDED_HAS_* of that part */
    uint8_t own_marks; /* of the input's whole stack */
};

/* `path` has indexes of the input's contexts from `leaf` outwards, and may be empty. They are placed below
 * `parent`, which is a merged id. */
struct moved_context moved_contexts_place(struct reference_mapping *mapping, uint64_t leaf,
                                          const GArray *path, uint64_t parent);
/* Writes their definitions, after mapping_write(), and frees all. */
void moved_contexts_finish(struct reference_mapping *mapping);

/* Adds the counts to the archive's properties, with a notice. */
void merged_folding_report(const struct merged_folding *folding, struct notes *notes);
