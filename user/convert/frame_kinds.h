/* What differs between the kinds of frames in a stack. An interpreter's frames would be one more row. */
#pragma once

#include "convert/catalog.h"
#include "symbols/dwarf/naming.h"

struct frame_kind {
    enum binary_kind binary;
    const char *file_name; /* NULL for any */
    bool is_only_leaf;     /* as a caller, such a frame is left out */

    /* As naming_resolve(). */
    void (*name)(const struct naming_source *source, enum dwarf_mode mode, const uint64_t *addresses,
                 size_t count, naming_sink sink, void *context);
    /* What the archive gives for a leaf, or NO_OFFSET. `origins` has symbols' offsets, plus one, by their
     * starts. */
    uint64_t (*offset)(const struct naming_source *source, const struct pair_map *origins, uint64_t address,
                       const struct named_address *named);
    /* Optional. Before the frame has a name. */
    bool (*enters_interrupt)(const struct naming_source *source, uint64_t address);
};

/* By a journal's BINARY_KIND. One that is not known counts as a file. */
const struct frame_kind *frame_kind_of(uint64_t binary, const char *path);
