/* Where functions begin and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

#include "symbols/elf/elf_sections.h"

struct frame_range {
    uint64_t start;
    uint64_t end;
};

struct frame_section {
    const unsigned char *elf_ident;
    Elf_Data *data;
    uint64_t address;
    bool is_debug_frame; /* otherwise .eh_frame */
};

/* The code that one entry describes. Returns what follows in the entry, or NULL. */
const uint8_t *frame_range_decode(const struct frame_section *section, const Dwarf_CIE *cie,
                                  const Dwarf_FDE *fde, struct frame_range *range);

/* A row of an index. */
struct frame_description {
    uint64_t function;
    uint64_t description; /* the address of its entry in .eh_frame */
};

enum {
    FRAME_INDEX_HEADER_BYTES = 20
};

/*
 * What .eh_frame_hdr should be, in its format: a header, then each struct frame_description in order. The
 * linker's own may be unsorted, incomplete or missing.
 */
GBytes *frame_index_build(const struct frame_section *section);
size_t frame_index_count(GBytes *index);
struct frame_description frame_index_row(GBytes *index, size_t number);

/* Both are for an array of struct frame_range. */
void frame_ranges_add(const struct frame_section *section, GArray *ranges);
void frame_ranges_sort(GArray *ranges);

/* An array of struct frame_range, sorted and disjoint. */
GArray *frame_ranges_read(struct elf_sections *sections);

/* The first range that ends after the address; NULL when there is none. */
const struct frame_range *frame_ranges_from(const GArray *ranges, uint64_t address);
