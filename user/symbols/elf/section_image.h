/* An ELF file in memory whose sections are bytes that lie elsewhere, to show libdw what it cannot find
 * itself. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

struct image_section {
    const char *name;
    GBytes *bytes; /* NULL leaves the section out */
    uint64_t address;
};

struct section_image;

/* Little-endian and of 64 bits. Keeps a reference to each section's bytes. */
struct section_image *section_image_new(uint16_t machine, const struct image_section *sections, size_t count);
void section_image_free(struct section_image *image);

/* Both last as long as the image. NULL when it lacks their sections. */
Dwarf *section_image_dwarf(struct section_image *image);
Dwarf_CFI *section_image_eh_frame(struct section_image *image);
