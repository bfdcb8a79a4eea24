/* An ELF file as it would lie in memory. Addresses are those that objdump shows. For a sandbox only. */
#pragma once

#include <glib.h>

#include "symbols/elf/elf_sections.h"

struct image {
    int file;
    uint64_t file_size;
    struct elf_sections sections;
    GArray *segments;
    bool has_interpreter;
};

/* Close it whatever this returns. The descriptor stays the caller's. */
bool image_open(struct image *image, int file, GError **error);
void image_close(struct image *image);

/* False unless the file holds that address in a segment with all of these PF_ flags. */
bool image_offset(const struct image *image, uint64_t address, uint32_t flags, uint64_t *offset);
bool image_read(const struct image *image, uint64_t address, void *bytes, size_t size);

/* Whether the address is in a stub that leads to another binary. */
bool image_is_stub(const struct image *image, uint64_t address);

/* The strings of the dynamic entries with this tag, such as DT_NEEDED. */
GStrv image_dynamic_strings(struct image *image, int64_t tag);

/* The names that it takes from other binaries. */
GStrv image_imports(struct image *image);
