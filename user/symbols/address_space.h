/* What one process had mapped, at any moment since the samples were last read. */
#pragma once

#include "symbols/moved_text.h"

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint64_t since;
    uint64_t until;
    struct binary *binary;
    struct moved_text *moved; /* the file whose code it replaced and may be a copy of, or NULL */
};

struct address_space {
    struct binaries *binaries;
    GArray *current;  /* by address */
    GArray *replaced; /* for samples that are older than their replacement */
};

void address_space_init(struct address_space *space, struct binaries *binaries);
void address_space_clear(struct address_space *space);

/* Changes come in time order. Takes over the mapping's references. */
void address_space_map(struct address_space *space, const struct mapping *mapping);
/* The current mappings that reach into a range, by address. They last until the next change. */
const struct mapping *address_space_overlaps(const struct address_space *space, uint64_t start, uint64_t end,
                                             size_t *count);
void address_space_unmap_all(struct address_space *space, uint64_t time);
void address_space_inherit(struct address_space *child, const struct address_space *parent, uint64_t time);

/* Once every sample up to the last change has been read. */
void address_space_forget_replaced(struct address_space *space);

/* NULL when nothing executable was mapped there at that time. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address, uint64_t time);
