/* The sections of an untrusted ELF file, read within a budget of memory whatever sizes it claims. */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

struct elf_sections {
    Elf *elf;
    GElf_Ehdr header;
    Elf_Data *names;
    uint64_t budget; /* bytes that may still be read */
};

struct elf_section {
    Elf_Scn *handle;
    GElf_Shdr header;
};

/* A symbol table with its strings. */
struct elf_symbol_section {
    Elf_Data *symbols;
    Elf_Data *strings;
};

/* Reads with pread only. NULL when it is no ELF file, or claims an absurd number of sections. */
Elf *elf_open_untrusted(int file);

/* Close the sections whatever these return. An image must outlive its sections. */
bool elf_sections_open(struct elf_sections *sections, int file);
bool elf_sections_open_image(struct elf_sections *sections, char *image, size_t size);
void elf_sections_close(struct elf_sections *sections);

/* Steps through all sections, from one that is zeroed. */
bool elf_sections_next(const struct elf_sections *sections, struct elf_section *section);

bool elf_sections_find(const struct elf_sections *sections, const char *name, struct elf_section *section);
bool elf_sections_find_type(const struct elf_sections *sections, uint32_t type, struct elf_section *section);
bool elf_sections_at(const struct elf_sections *sections, size_t index, struct elf_section *section);

/* NULL when the section has no bytes in the file, or more than the budget. */
Elf_Data *elf_sections_read(struct elf_sections *sections, const struct elf_section *section);

/* The first table of the type SHT_SYMTAB or SHT_DYNSYM. */
bool elf_sections_read_symbols(struct elf_sections *sections, uint32_t type,
                               struct elf_symbol_section *table);

/* The string at the offset, and its length up to SYMBOL_NAME_MAX. It may lack a terminator. */
const char *elf_string_at(const Elf_Data *strings, size_t offset, size_t *length);
