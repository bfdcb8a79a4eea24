/*
 * The rules that compilers write for nearly all code, read straight from .eh_frame. libdw reads all others,
 * but takes several times as long, needs a lock, and does not know where a row starts.
 */
#pragma once

#include "stacks/frame_ranges.h"
#include "stacks/rules.h"

struct plain_rules {
    GBytes *index; /* from frame_index_build(); NULL without an .eh_frame */
    struct frame_section frames;
};

/* A RULE_SIMPLE without its extent, and the code for which it holds. False for anything else. */
bool plain_rules_find(const struct plain_rules *rules, uint64_t address, struct rule *rule,
                      struct frame_range *row);
