/* Where functions begin and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include <glib.h>

#include "stacks/elf_sections.h"

struct frame_range {
    uint64_t start;
    uint64_t end;
};

/* An array of struct frame_range, sorted and disjoint. */
GArray *frame_ranges_read(struct elf_sections *sections);

/* The first range that ends after the address; NULL when there is none. */
const struct frame_range *frame_ranges_from(const GArray *ranges, uint64_t address);
