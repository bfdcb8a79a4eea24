/*
 * The rules that compilers write for nearly all code, read straight from .eh_frame. libdw reads all others,
 * but starts anew for every row, and takes several times as long.
 */
#pragma once

#include "symbols/elf/frame_ranges.h"
#include "symbols/unwind/rules.h"

struct common_rules {
    GBytes *index; /* from frame_index_build(); NULL without an .eh_frame */
    struct frame_section frames;
};

/* A RULE_SIMPLE without its extent, and the code for which it holds. False for anything else. */
bool common_rules_find(const struct common_rules *rules, uint64_t address, struct rule *rule,
                       struct frame_range *row);

/* Returns whether more rows are wanted. */
typedef bool (*common_row_visitor)(void *context, struct frame_range row, const struct rule *rule);

/* One entry's rows below `limit`, up to the first that is not plain. `range` is all of its code, or empty. */
void common_rules_list(const struct common_rules *rules, uint64_t description, uint64_t limit,
                       struct frame_range *range, common_row_visitor visit, void *context);
