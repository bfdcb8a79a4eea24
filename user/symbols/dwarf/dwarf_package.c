/*
 * After its header, the index has a hash table of unit IDs, the row of each slot, the section of each column,
 * a table of offsets and a table of sizes (DWARF 5, section 7.3.5.3).
 */
#include "symbols/dwarf/dwarf_package.h"

#include <string.h>

enum {
    GNU_VERSION = 2,
    STANDARD_VERSION = 5,
    MOST_COLUMNS = 64,
};

struct index_header {
    uint32_t version;
    uint32_t columns;
    uint32_t rows;
    uint32_t slots; /* a power of two */
};

static uint32_t word_at(const uint8_t *words, size_t index)
{
    uint32_t word = 0;
    memcpy(&word, words + index * sizeof word, sizeof word);
    return word;
}

/* From 1; 0 when the unit is missing. */
static uint32_t find_row(const uint8_t *ids, const uint8_t *rows, uint32_t slots, uint64_t unit_id)
{
    uint32_t mask = slots - 1;
    uint32_t slot = (uint32_t)unit_id & mask;
    uint32_t step = ((uint32_t)(unit_id >> 32) & mask) | 1;
    for (uint32_t tries = 0; tries < slots && word_at(rows, slot); tries++, slot = (slot + step) & mask)
        if (memcmp(ids + slot * sizeof unit_id, &unit_id, sizeof unit_id) == 0)
            return word_at(rows, slot);
    return 0;
}

bool dwarf_package_find(GBytes *index, uint64_t unit_id, struct unit_extent extents[UNIT_PARTS])
{
    /* The DW_SECT_ numbers. In GNU's version, 8 stands for macros. */
    static const uint32_t section_numbers[UNIT_PARTS] = {
        [PART_INFO] = 1, [PART_ABBREVIATIONS] = 3, [PART_STRING_OFFSETS] = 6, [PART_RANGE_LISTS] = 8};
    size_t size = 0;
    const uint8_t *bytes = g_bytes_get_data(index, &size);
    struct index_header header;
    if (size < sizeof header)
        return false;
    memcpy(&header, bytes, sizeof header);
    size_t row_bytes = header.columns * sizeof(uint32_t);
    if ((header.version != GNU_VERSION && header.version != STANDARD_VERSION) ||
        header.columns > MOST_COLUMNS ||
        size - sizeof header <
            header.slots * (sizeof unit_id + sizeof(uint32_t)) + (1 + 2 * (size_t)header.rows) * row_bytes)
        return false;
    const uint8_t *ids = bytes + sizeof header;
    const uint8_t *rows = ids + header.slots * sizeof unit_id;
    const uint8_t *columns = rows + header.slots * sizeof(uint32_t);
    uint32_t row = find_row(ids, rows, header.slots, unit_id);
    if (row == 0 || row > header.rows)
        return false;
    const uint8_t *offsets = columns + row * row_bytes;
    const uint8_t *sizes = offsets + header.rows * row_bytes;
    memset(extents, 0, UNIT_PARTS * sizeof *extents);
    for (uint32_t column = 0; column < header.columns; column++)
        for (int part = 0; part < UNIT_PARTS; part++)
            if (word_at(columns, column) == section_numbers[part] &&
                (part != PART_RANGE_LISTS || header.version == STANDARD_VERSION))
                extents[part] = (struct unit_extent){word_at(offsets, column), word_at(sizes, column)};
    return true;
}
