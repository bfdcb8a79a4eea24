#include "symbols/elf/section_image.h"

#include <string.h>

struct section_image {
    GByteArray *headers;
    GPtrArray *contents;
    Elf *elf;
    Dwarf *dwarf;
    Dwarf_CFI *eh_frame;
};

/* The null section and that of the names come first. Each other one claims a byte, so that it has data. */
static GByteArray *write_headers(uint16_t machine, const struct image_section *sections, size_t count)
{
    g_autoptr(GString) names = g_string_new_len("", 1);
    g_autoptr(GArray) table = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(Elf64_Shdr)), 2);
    for (size_t i = 0; i < count; i++) {
        if (!sections[i].bytes)
            continue;
        Elf64_Shdr header = {.sh_name = (Elf64_Word)names->len,
                             .sh_type = SHT_PROGBITS,
                             .sh_addr = sections[i].address,
                             .sh_size = 1};
        g_array_append_val(table, header);
        g_string_append_len(names, sections[i].name, (gssize)strlen(sections[i].name) + 1);
    }
    guint table_size = table->len * (guint)sizeof(Elf64_Shdr);
    g_array_index(table, Elf64_Shdr, 1) = (Elf64_Shdr){
        .sh_type = SHT_STRTAB, .sh_offset = sizeof(Elf64_Ehdr) + table_size, .sh_size = names->len};
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = machine,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = (Elf64_Half)table->len,
        .e_shstrndx = 1,
    };
    GByteArray *file = g_byte_array_append(g_byte_array_new(), (const guint8 *)&header, sizeof header);
    g_byte_array_append(file, (const guint8 *)table->data, table_size);
    return g_byte_array_append(file, (const guint8 *)names->str, (guint)names->len);
}

static void point_at(Elf_Data *data, GBytes *bytes)
{
    if (data)
        data->d_buf = (void *)g_bytes_get_data(bytes, &data->d_size);
}

struct section_image *section_image_new(uint16_t machine, const struct image_section *sections, size_t count)
{
    struct section_image *image = g_new0(struct section_image, 1);
    image->headers = write_headers(machine, sections, count);
    image->contents = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    elf_version(EV_CURRENT);
    image->elf = elf_memory((char *)image->headers->data, image->headers->len);
    Elf_Scn *section = elf_getscn(image->elf, 1);
    for (size_t i = 0; i < count; i++) {
        if (!sections[i].bytes)
            continue;
        section = elf_nextscn(image->elf, section);
        g_ptr_array_add(image->contents, g_bytes_ref(sections[i].bytes));
        /* libdw reads DWARF through the first, and .eh_frame through the second. */
        point_at(elf_getdata(section, NULL), sections[i].bytes);
        point_at(elf_rawdata(section, NULL), sections[i].bytes);
    }
    return image;
}

void section_image_free(struct section_image *image)
{
    if (!image)
        return;
    dwarf_cfi_end(image->eh_frame);
    dwarf_end(image->dwarf);
    elf_end(image->elf);
    g_ptr_array_unref(image->contents);
    g_byte_array_unref(image->headers);
    g_free(image);
}

Dwarf *section_image_dwarf(struct section_image *image)
{
    if (!image->dwarf)
        image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
    return image->dwarf;
}

Dwarf_CFI *section_image_eh_frame(struct section_image *image)
{
    if (!image->eh_frame)
        image->eh_frame = dwarf_getcfi_elf(image->elf);
    return image->eh_frame;
}
