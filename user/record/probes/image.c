#include "record/probes/image.h"

#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/message.h"
#include "symbols/unwind/registers.h"

bool image_open(struct image *image, int file, GError **error)
{
    *image = (struct image){.file = file, .segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr))};
    struct stat status;
    image->file_size = fstat(file, &status) == 0 ? (uint64_t)status.st_size : 0;
    const GElf_Ehdr *header = &image->sections.header;
    if (!elf_sections_open(&image->sections, file))
        return fail(error, "it is no ELF file.\nFor a script, name its interpreter.");
    if (header->e_machine != NATIVE_MACHINE || header->e_ident[EI_CLASS] != ELFCLASS64)
        return fail(error, "it is not built for this machine's 64-bit mode.\nSample it instead.");
    GElf_Phdr segment;
    for (int i = 0; i < header->e_phnum && gelf_getphdr(image->sections.elf, i, &segment); i++) {
        image->has_interpreter |= segment.p_type == PT_INTERP;
        if (segment.p_type == PT_LOAD)
            g_array_append_val(image->segments, segment);
    }
    return image->segments->len ||
           fail(error,
                "it is neither a program nor a shared library.\nName the file that it is linked into.");
}

void image_close(struct image *image)
{
    elf_sections_close(&image->sections);
    g_array_unref(image->segments);
}

bool image_offset(const struct image *image, uint64_t address, uint32_t flags, uint64_t *offset)
{
    for (guint i = 0; i < image->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(image->segments, GElf_Phdr, i);
        if (address - segment->p_vaddr < segment->p_filesz && (segment->p_flags & flags) == flags) {
            *offset = address - segment->p_vaddr + segment->p_offset;
            return *offset < image->file_size;
        }
    }
    return false;
}

bool image_read(const struct image *image, uint64_t address, void *bytes, size_t size)
{
    uint64_t first = 0;
    uint64_t last = 0;
    return size && image_offset(image, address, 0, &first) &&
           image_offset(image, address + size - 1, 0, &last) && last - first == size - 1 &&
           io_read_at(image->file, bytes, size, first);
}

bool image_is_stub(const struct image *image, uint64_t address)
{
    for (struct elf_section section = {0}; elf_sections_next(&image->sections, &section);) {
        if (!(section.header.sh_flags & SHF_EXECINSTR) ||
            address - section.header.sh_addr >= section.header.sh_size)
            continue;
        size_t length = 0;
        const char *name = elf_string_at(image->sections.names, section.header.sh_name, &length);
        return memmem(name, length, "plt", strlen("plt"));
    }
    return false;
}

static void add_string(GPtrArray *list, const Elf_Data *strings, size_t offset)
{
    size_t length = 0;
    const char *string = elf_string_at(strings, offset, &length);
    g_ptr_array_add(list, g_strndup(string, length));
}

static GStrv finish_list(GPtrArray *list)
{
    g_ptr_array_add(list, NULL);
    return (GStrv)g_ptr_array_free(list, FALSE);
}

GStrv image_dynamic_strings(struct image *image, int64_t tag)
{
    GPtrArray *list = g_ptr_array_new();
    struct elf_symbol_section table;
    GElf_Dyn entry;
    if (elf_sections_read_symbols(&image->sections, SHT_DYNAMIC, &table))
        for (int i = 0; gelf_getdyn(table.symbols, i, &entry) && entry.d_tag != DT_NULL; i++)
            if (entry.d_tag == tag)
                add_string(list, table.strings, entry.d_un.d_val);
    return finish_list(list);
}

GStrv image_imports(struct image *image)
{
    GPtrArray *list = g_ptr_array_new();
    struct elf_symbol_section table;
    GElf_Sym symbol;
    if (elf_sections_read_symbols(&image->sections, SHT_DYNSYM, &table))
        for (int i = 1; gelf_getsym(table.symbols, i, &symbol); i++)
            if (symbol.st_shndx == SHN_UNDEF)
                add_string(list, table.strings, symbol.st_name);
    return finish_list(list);
}
