#include "symbols/elf/frame_ranges.h"

#include <dwarf.h>
#include <string.h>

enum {
    MOST_ENTRIES = 4 * 1024 * 1024,
    TERMINATOR_BYTES = 4,
    FORMAT_MASK = 0x0f,
    WIDTH_MASK = 0x07,
};

/* 0 for the variable-length formats, which no linker uses for code addresses. */
static size_t encoded_width(const struct frame_section *section, uint8_t encoding)
{
    switch (encoding & WIDTH_MASK) {
    case DW_EH_PE_absptr:
        return section->elf_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
    case DW_EH_PE_udata2:
        return 2;
    case DW_EH_PE_udata4:
        return 4;
    case DW_EH_PE_udata8:
        return 8;
    default:
        return 0;
    }
}

static uint64_t read_number(const uint8_t *bytes, size_t width, bool is_signed)
{
    uint64_t value = is_signed && (bytes[width - 1] & 0x80) ? UINT64_MAX : 0;
    memcpy(&value, bytes, width);
    return GUINT64_FROM_LE(value);
}

/* How the FDEs of a CIE encode their addresses; DW_EH_PE_omit when that cannot be told. */
static uint8_t address_encoding(const struct frame_section *section, const Dwarf_CIE *cie)
{
    if (cie->augmentation[0] != 'z')
        return DW_EH_PE_absptr;
    size_t at = 0;
    for (const char *letter = cie->augmentation + 1; *letter; letter++) {
        if (!strchr("RPL", *letter))
            continue;
        if (at >= cie->augmentation_data_size)
            return DW_EH_PE_omit;
        uint8_t encoding = cie->augmentation_data[at++];
        if (*letter == 'R')
            return encoding;
        if (*letter == 'P')
            at += encoded_width(section, encoding);
    }
    return DW_EH_PE_absptr;
}

static bool decode_range(const struct frame_section *section, const Dwarf_FDE *fde, uint8_t encoding,
                         struct frame_range *range)
{
    size_t width = encoded_width(section, encoding);
    int base = encoding & ~FORMAT_MASK;
    if (width == 0 || fde->end - fde->start < (ptrdiff_t)(2 * width) ||
        (base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel))
        return false;
    range->start = read_number(fde->start, width, encoding & DW_EH_PE_signed);
    if (base == DW_EH_PE_pcrel)
        range->start += section->address + (uint64_t)(fde->start - (const uint8_t *)section->data->d_buf);
    range->end = range->start + read_number(fde->start + width, width, false);
    return range->start != 0 && range->end > range->start;
}

const uint8_t *frame_range_decode(const struct frame_section *section, const Dwarf_CIE *cie,
                                  const Dwarf_FDE *fde, struct frame_range *range)
{
    uint8_t encoding = address_encoding(section, cie);
    return decode_range(section, fde, encoding, range) ? fde->start + 2 * encoded_width(section, encoding)
                                                       : NULL;
}

typedef void (*entry_visitor)(GArray *result, struct frame_range range, uint64_t description);

static void visit_entries(const struct frame_section *section, entry_visitor visit, GArray *result)
{
    /* By the offset of the CIE, which precedes its FDEs. */
    g_autoptr(GHashTable) encodings = g_hash_table_new(NULL, NULL);
    Dwarf_Off offset = 0;
    for (size_t i = 0; i < MOST_ENTRIES && offset < section->data->d_size; i++) {
        Dwarf_Off next = offset;
        Dwarf_CFI_Entry entry;
        int status = dwarf_next_cfi(section->elf_ident, section->data, !section->is_debug_frame, offset,
                                    &next, &entry);
        void *encoding = NULL;
        struct frame_range range;
        /* Entries may follow a terminator, where objects were linked after crtend.o. */
        if (status > 0)
            next = offset + TERMINATOR_BYTES;
        else if (status == 0 && dwarf_cfi_cie_p(&entry))
            g_hash_table_insert(encodings, GSIZE_TO_POINTER(offset),
                                GUINT_TO_POINTER(address_encoding(section, &entry.cie)));
        else if (status == 0 &&
                 g_hash_table_lookup_extended(encodings, GSIZE_TO_POINTER(entry.fde.CIE_pointer), NULL,
                                              &encoding) &&
                 decode_range(section, &entry.fde, (uint8_t)GPOINTER_TO_UINT(encoding), &range))
            visit(result, range, section->address + offset);
        if (next <= offset)
            return;
        offset = next;
    }
}

static void add_range(GArray *ranges, struct frame_range range, G_GNUC_UNUSED uint64_t description)
{
    g_array_append_val(ranges, range);
}

static void add_description(GArray *rows, struct frame_range range, uint64_t description)
{
    g_array_append_val(rows, ((struct frame_description){range.start, description}));
}

static int compare_functions(const void *left, const void *right)
{
    const struct frame_description *a = left;
    const struct frame_description *b = right;
    return (a->function > b->function) - (a->function < b->function);
}

GBytes *frame_index_build(const struct frame_section *section)
{
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct frame_description));
    visit_entries(section, add_description, rows);
    g_array_sort(rows, compare_functions);
    /* The version, and how the address of .eh_frame, the count and the rows are encoded. */
    const uint8_t formats[] = {1, DW_EH_PE_udata8, DW_EH_PE_udata8, DW_EH_PE_udata8};
    const uint64_t numbers[] = {section->address, rows->len};
    G_STATIC_ASSERT(sizeof formats + sizeof numbers == FRAME_INDEX_HEADER_BYTES);
    guint rows_size = rows->len * (guint)sizeof(struct frame_description);
    GByteArray *index = g_byte_array_sized_new(FRAME_INDEX_HEADER_BYTES + rows_size);
    g_byte_array_append(index, formats, sizeof formats);
    g_byte_array_append(index, (const guint8 *)numbers, sizeof numbers);
    g_byte_array_append(index, (const guint8 *)rows->data, rows_size);
    return g_byte_array_free_to_bytes(index);
}

size_t frame_index_count(GBytes *index)
{
    return (g_bytes_get_size(index) - FRAME_INDEX_HEADER_BYTES) / sizeof(struct frame_description);
}

struct frame_description frame_index_row(GBytes *index, size_t number)
{
    struct frame_description row;
    memcpy(&row, (const char *)g_bytes_get_data(index, NULL) + FRAME_INDEX_HEADER_BYTES + number * sizeof row,
           sizeof row);
    return row;
}

void frame_ranges_add(const struct frame_section *section, GArray *ranges)
{
    visit_entries(section, add_range, ranges);
}

static int compare_starts(const void *left, const void *right)
{
    const struct frame_range *a = left;
    const struct frame_range *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void frame_ranges_sort(GArray *ranges)
{
    g_array_sort(ranges, compare_starts);
}

GArray *frame_ranges_read(struct elf_sections *sections)
{
    GArray *array = g_array_new(FALSE, FALSE, sizeof(struct frame_range));
    struct elf_section found;
    if (sections->header.e_ident[EI_DATA] != ELFDATA2LSB || !elf_sections_find(sections, ".eh_frame", &found))
        return array;
    struct frame_section section = {
        .elf_ident = sections->header.e_ident,
        .data = elf_sections_read(sections, &found),
        .address = found.header.sh_addr,
    };
    if (section.data)
        frame_ranges_add(&section, array);

    frame_ranges_sort(array);
    struct frame_range *ranges = (struct frame_range *)array->data;
    guint kept = 0;
    for (guint i = 0; i < array->len; i++)
        if (!kept || ranges[i].start >= ranges[kept - 1].end)
            ranges[kept++] = ranges[i];
    return g_array_set_size(array, kept);
}

const struct frame_range *frame_ranges_from(const GArray *ranges, uint64_t address)
{
    guint low = 0;
    guint high = ranges->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(ranges, struct frame_range, middle).end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < ranges->len ? &g_array_index(ranges, struct frame_range, low) : NULL;
}
