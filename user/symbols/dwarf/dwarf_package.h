/* The index of a .dwp file, which tells where in its sections the .dwo of each unit went. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The sections of which each unit has a part of its own, as far as they describe code. */
enum unit_part {
    PART_INFO,
    PART_ABBREVIATIONS,
    PART_STRING_OFFSETS,
    PART_RANGE_LISTS,
    UNIT_PARTS
};

struct unit_extent {
    uint32_t offset;
    uint32_t size; /* 0 when the unit has no such part */
};

/* `index` is .debug_cu_index, in GNU's version 2 or DWARF's 5. False when it lacks the unit, or is damaged.
 */
bool dwarf_package_find(GBytes *index, uint64_t unit_id, struct unit_extent extents[UNIT_PARTS]);
