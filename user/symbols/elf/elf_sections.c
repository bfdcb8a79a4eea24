#include "symbols/elf/elf_sections.h"

#include <glib.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "symbols/elf/symbols.h"

#define SECTION_BUDGET (512 * MIB)

/*
 * A count of 0 in the ELF header refers to a 32-bit count elsewhere, and libelf allocates for all of them as
 * it opens the file. Linked programs never have that many sections.
 */
static bool has_plain_section_count(const char *start, size_t size)
{
    if (size < sizeof(Elf64_Ehdr) || memcmp(start, ELFMAG, SELFMAG) != 0)
        return false;
    Elf32_Ehdr narrow;
    Elf64_Ehdr wide;
    memcpy(&narrow, start, sizeof narrow);
    memcpy(&wide, start, sizeof wide);
    return start[EI_CLASS] == ELFCLASS32 ? narrow.e_shnum || !narrow.e_shoff : wide.e_shnum || !wide.e_shoff;
}

static bool read_headers(struct elf_sections *sections)
{
    struct elf_section names;
    if (!sections->elf || !gelf_getehdr(sections->elf, &sections->header))
        return false;
    if (elf_sections_at(sections, sections->header.e_shstrndx, &names))
        sections->names = elf_sections_read(sections, &names);
    return true;
}

Elf *elf_open_untrusted(int file)
{
    char start[sizeof(Elf64_Ehdr)];
    if (pread(file, start, sizeof start, 0) != sizeof start || !has_plain_section_count(start, sizeof start))
        return NULL;
    elf_version(EV_CURRENT);
    return elf_begin(file, ELF_C_READ, NULL);
}

bool elf_sections_open(struct elf_sections *sections, int file)
{
    *sections = (struct elf_sections){.elf = elf_open_untrusted(file), .budget = SECTION_BUDGET};
    return read_headers(sections);
}

bool elf_sections_open_image(struct elf_sections *sections, char *image, size_t size)
{
    *sections = (struct elf_sections){.budget = SECTION_BUDGET};
    if (!has_plain_section_count(image, size))
        return false;
    elf_version(EV_CURRENT);
    sections->elf = elf_memory(image, size);
    return read_headers(sections);
}

void elf_sections_close(struct elf_sections *sections)
{
    elf_end(sections->elf);
    sections->elf = NULL;
}

bool elf_sections_next(const struct elf_sections *sections, struct elf_section *section)
{
    section->handle = elf_nextscn(sections->elf, section->handle);
    return section->handle && gelf_getshdr(section->handle, &section->header);
}

bool elf_sections_find(const struct elf_sections *sections, const char *name, struct elf_section *section)
{
    for (*section = (struct elf_section){0}; elf_sections_next(sections, section);) {
        size_t length = 0;
        const char *found = elf_string_at(sections->names, section->header.sh_name, &length);
        if (length == strlen(name) && memcmp(found, name, length) == 0)
            return true;
    }
    return false;
}

bool elf_sections_find_type(const struct elf_sections *sections, uint32_t type, struct elf_section *section)
{
    for (*section = (struct elf_section){0}; elf_sections_next(sections, section);)
        if (section->header.sh_type == type)
            return true;
    return false;
}

bool elf_sections_at(const struct elf_sections *sections, size_t index, struct elf_section *section)
{
    section->handle = elf_getscn(sections->elf, index);
    return section->handle && gelf_getshdr(section->handle, &section->header);
}

Elf_Data *elf_sections_read(struct elf_sections *sections, const struct elf_section *section)
{
    if (section->header.sh_type == SHT_NOBITS || section->header.sh_size > sections->budget)
        return NULL;
    sections->budget -= section->header.sh_size;
    Elf_Data *data = elf_getdata(section->handle, NULL);
    return data && data->d_buf ? data : NULL;
}

bool elf_sections_read_symbols(struct elf_sections *sections, uint32_t type, struct elf_symbol_section *table)
{
    struct elf_section symbols;
    struct elf_section strings;
    *table = (struct elf_symbol_section){0};
    if (!elf_sections_find_type(sections, type, &symbols) ||
        !elf_sections_at(sections, symbols.header.sh_link, &strings))
        return false;
    table->symbols = elf_sections_read(sections, &symbols);
    table->strings = elf_sections_read(sections, &strings);
    return table->symbols && table->strings;
}

const char *elf_string_at(const Elf_Data *strings, size_t offset, size_t *length)
{
    *length = 0;
    if (!strings || offset >= strings->d_size)
        return "";
    const char *string = (const char *)strings->d_buf + offset;
    *length = strnlen(string, MIN(strings->d_size - offset, SYMBOL_NAME_MAX));
    return string;
}
