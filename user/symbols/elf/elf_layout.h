/* Where an ELF file's segments lie in it and in memory. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    LOAD_SEGMENTS_MAX = 64
};

struct load_segment {
    uint64_t offset;
    uint64_t size; /* in the file */
    uint64_t address;
    uint64_t is_code;
};

struct elf_layout {
    uint64_t entry;
    uint64_t has_sections;
    uint64_t segment_count;
    struct load_segment segments[LOAD_SEGMENTS_MAX];
};

/* Reads it in a sandbox. False, with an empty layout, when the file is not ELF or the sandbox failed. */
bool elf_layout_read(int file, struct elf_layout *layout, GError **error);
