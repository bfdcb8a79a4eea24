#include "symbols/dwarf/debug_units.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/elf/section_bytes.h"
#include "symbols/elf/section_image.h"

enum {
    PATH_CHUNK_SIZE = 16 * 1024,
};

/* The files of one line table. */
struct file_table {
    const void *root; /* of its unit */
    struct section_image *image;
    Dwarf_Files *files;
};

struct debug_units {
    const struct debug_file *file;
    const char *binary;
    struct split_source *split_source; /* NULL until a unit is split */
    GHashTable *paths;                 /* libdw's string -> the whole path */
    GStringChunk *strings;
    struct file_table last_table;
};

struct debug_units *debug_units_new(const struct debug_file *file, const char *binary)
{
    struct debug_units *units = g_new(struct debug_units, 1);
    *units = (struct debug_units){file, binary, .paths = g_hash_table_new(NULL, NULL),
                                  .strings = g_string_chunk_new(PATH_CHUNK_SIZE)};
    return units;
}

void debug_units_free(struct debug_units *units)
{
    section_image_free(units->last_table.image);
    split_source_free(units->split_source);
    g_hash_table_unref(units->paths);
    g_string_chunk_free(units->strings);
    g_free(units);
}

bool debug_units_open(struct debug_units *units, Dwarf_Die *root, struct debug_unit *unit)
{
    *unit = (struct debug_unit){*root, *root, NULL};
    if (!split_unit_name(root))
        return true;
    if (!units->split_source)
        units->split_source = split_source_new(units->file, units->binary);
    unit->split = split_unit_open(units->split_source, root);
    if (unit->split)
        unit->top = split_unit_root(unit->split);
    return unit->split;
}

static const char *join_path(struct debug_units *units, Dwarf_Die *root, const char *path)
{
    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(root, DW_AT_comp_dir, &attribute));
    if (path[0] == '/' || !directory)
        return g_string_chunk_insert_const(units->strings, path);
    /* Reproducible builds have a relative directory, which libdw has already put before some paths. */
    bool is_joined = g_str_has_prefix(path, directory) && path[strlen(directory)] == '/';
    g_autofree char *joined = is_joined ? g_strdup(path) : g_build_filename(directory, path, NULL);
    g_autofree char *plain = joined[0] == '/' ? g_canonicalize_filename(joined, NULL) : g_strdup(joined);
    return g_string_chunk_insert_const(units->strings, plain);
}

const char *debug_units_path(struct debug_units *units, Dwarf_Die *root, const char *path)
{
    const char *whole = path ? g_hash_table_lookup(units->paths, path) : NULL;
    if (path && !whole)
        g_hash_table_insert(units->paths, (char *)path, (char *)(whole = join_path(units, root, path)));
    return whole;
}

/* A copy of a line table that ends after its header. NULL when that is damaged. */
static GBytes *without_rows(GBytes *tables, uint64_t offset)
{
    enum {
        ESCAPE_BYTES = 4, /* before a length of 64 bits */
        LONGEST_START = 24
    };
    g_autoptr(GBytes) start = bytes_slice(tables, offset, LONGEST_START);
    if (!start)
        return NULL;
    const uint8_t *bytes = g_bytes_get_data(start, NULL);
    bool is_wide = memcmp(bytes, "\xff\xff\xff\xff", ESCAPE_BYTES) == 0;
    size_t length_at = is_wide ? ESCAPE_BYTES : 0;
    size_t width = is_wide ? sizeof(uint64_t) : sizeof(uint32_t);
    size_t version_at = length_at + width;
    /* From version 5, the sizes of an address and of a segment come before the header's length. */
    size_t header_length_at = version_at + sizeof(uint16_t) + (bytes[version_at] >= 5 ? 2 : 0);
    uint64_t header_length = 0;
    memcpy(&header_length, bytes + header_length_at, width);
    uint64_t size = header_length_at + width + MIN(header_length, UINT32_MAX);
    g_autoptr(GBytes) header = bytes_slice(tables, offset, size);
    if (!header)
        return NULL;
    uint8_t *copy = g_memdup2(g_bytes_get_data(header, NULL), size);
    memcpy(copy + length_at, &(uint64_t){size - version_at}, width);
    return g_bytes_new_take(copy, size);
}

/* To list a unit's files, libdw would decode and keep all its lines. For every unit, that takes gigabytes. */
static struct file_table read_file_table(const struct debug_file *file, Dwarf_Die *root)
{
    struct file_table table = {.root = root->addr};
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    if (dwarf_formudata(dwarf_attr(root, DW_AT_stmt_list, &attribute), &offset) != 0)
        return table;
    g_autoptr(GBytes) tables = debug_file_section(file, ".debug_line", 0);
    g_autoptr(GBytes) header = without_rows(tables, offset);
    g_autoptr(GBytes) line_strings = debug_file_section(file, ".debug_line_str", 0);
    g_autoptr(GBytes) strings = debug_file_section(file, ".debug_str", 0);
    const struct image_section sections[] = {
        {".debug_line", header, 0}, {".debug_line_str", line_strings, 0}, {".debug_str", strings, 0}};
    table.image = section_image_new(EM_NONE, sections, G_N_ELEMENTS(sections));
    Dwarf_Off next = 0;
    Dwarf_CU *unit = NULL;
    /* libdw refuses the table of a 32-bit file in an image of 64 bits. */
    if (dwarf_next_lines(section_image_dwarf(table.image), 0, &next, &unit, &table.files, NULL, NULL, NULL) !=
        0)
        dwarf_getsrcfiles(root, &table.files, NULL);
    return table;
}

const char *debug_units_declared_in(struct debug_units *units, const struct debug_unit *unit, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index = 0;
    Dwarf_Die root = unit->root;
    /* After LTO or dwz, a declaration may lie in another unit, or in the supplement. */
    if (dwarf_formudata(dwarf_attr(die, DW_AT_decl_file, &attribute), &index) != 0 ||
        (!unit->split && !dwarf_diecu(die, &root, NULL, NULL)))
        return NULL;
    if (units->last_table.root != root.addr) {
        const struct debug_file *file = units->file;
        section_image_free(units->last_table.image);
        bool is_shared = file->supplement && dwarf_cu_getdwarf(root.cu) == file->supplement->dwarf;
        units->last_table = read_file_table(is_shared ? file->supplement : file, &root);
    }
    const char *path = dwarf_filesrc(units->last_table.files, index, NULL, NULL);
    return path ? join_path(units, &root, path) : NULL;
}

bool die_ranges_next(struct die_ranges *ranges)
{
    do
        ranges->next = split_unit_ranges(ranges->unit ? ranges->unit->split : NULL, ranges->die, ranges->next,
                                         &ranges->base, &ranges->start, &ranges->end);
    while (ranges->next > 0 && ranges->start == 0); /* linkers move discarded code to 0 */
    return ranges->next > 0;
}
