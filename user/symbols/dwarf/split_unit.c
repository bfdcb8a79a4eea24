/* libdw is shown each unit as a file of its own, together with the unit's addresses from the binary. */
#include "symbols/dwarf/split_unit.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/dwarf/debug_requests.h"
#include "symbols/dwarf/dwarf_package.h"
#include "symbols/elf/section_bytes.h"
#include "symbols/elf/section_image.h"

enum {
    /* dwarf_ranges() gives the offsets 0 and 1 other meanings, so no list may lie there. */
    RANGES_PADDING = 16,
    LISTS_HEADER_BYTES = 8, /* of .debug_rnglists, after its length */
};

static const char *const part_names[UNIT_PARTS] = {
    [PART_INFO] = ".debug_info.dwo",
    [PART_ABBREVIATIONS] = ".debug_abbrev.dwo",
    [PART_STRING_OFFSETS] = ".debug_str_offsets.dwo",
    [PART_RANGE_LISTS] = ".debug_rnglists.dwo",
};

struct split_source {
    char *folder;
    GPtrArray *packages; /* of struct debug_file */
    GBytes *addresses;
    GBytes *ranges;      /* DWARF 4 keeps them in the binary; padded */
    GBytes *range_lists; /* as did gcc before 11 for DWARF 5 */
};

struct split_unit {
    struct debug_file *own_file; /* NULL in a package */
    struct section_image *image;
    Dwarf_Die root;
    Dwarf_Addr base_address;
    Dwarf_Word ranges_base;
    GBytes *range_lists;   /* the image holds it */
    Dwarf_Word lists_base; /* where the offsets of those lists begin */
    Dwarf_Half version;
    uint8_t offset_size;
};

static void add_package(struct split_source *source, const char *stem)
{
    g_autofree char *path = g_strconcat(stem, ".dwp", NULL);
    struct debug_file *package = debug_file_open_split(path);
    if (package)
        g_ptr_array_add(source->packages, package);
}

static GBytes *padded(GBytes *ranges)
{
    size_t size = ranges ? g_bytes_get_size(ranges) : 0;
    char *copy = g_malloc0(RANGES_PADDING + size);
    if (size)
        memcpy(copy + RANGES_PADDING, g_bytes_get_data(ranges, NULL), size);
    return g_bytes_new_take(copy, RANGES_PADDING + size);
}

struct split_source *split_source_new(const struct debug_file *file, const char *binary)
{
    g_autofree char *path = debug_request_real_path(file->path);
    g_autoptr(GBytes) ranges = debug_file_section(file, ".debug_ranges", 0);
    struct split_source *source = g_new(struct split_source, 1);
    *source = (struct split_source){
        .folder = g_path_get_dirname(path),
        .packages = g_ptr_array_new_with_free_func((GDestroyNotify)debug_file_free),
        .addresses = debug_file_section(file, ".debug_addr", 0),
        .ranges = padded(ranges),
        .range_lists = debug_file_section(file, ".debug_rnglists", 0),
    };
    add_package(source, binary);
    if (strcmp(path, binary) != 0) {
        g_autofree char *name = g_path_get_basename(binary);
        g_autofree char *beside = g_build_filename(source->folder, name, NULL);
        add_package(source, path);
        if (strcmp(beside, binary) != 0 && strcmp(beside, path) != 0)
            add_package(source, beside);
    }
    return source;
}

void split_source_free(struct split_source *source)
{
    if (!source)
        return;
    g_bytes_unref(source->addresses);
    g_bytes_unref(source->ranges);
    g_bytes_unref(source->range_lists);
    g_ptr_array_unref(source->packages);
    g_free(source->folder);
    g_free(source);
}

void split_unit_free(struct split_unit *unit)
{
    if (!unit)
        return;
    section_image_free(unit->image);
    debug_file_free(unit->own_file);
    g_free(unit);
}

/* DWARF 5 has a standard attribute for each of GNU's. */
static Dwarf_Attribute *either_attribute(Dwarf_Die *die, unsigned standard, unsigned gnu,
                                         Dwarf_Attribute *room)
{
    return dwarf_attr(die, standard, room) ? room : dwarf_attr(die, gnu, room);
}

static Dwarf_Word base_attribute(Dwarf_Die *skeleton, unsigned standard, unsigned gnu)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    return dwarf_formudata(either_attribute(skeleton, standard, gnu, &attribute), &value) == 0 ? value : 0;
}

const char *split_unit_name(Dwarf_Die *root)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(either_attribute(root, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
}

static uint64_t id_of(Dwarf_CU *unit)
{
    uint64_t id = 0;
    dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

static bool find_root(struct split_unit *unit, uint64_t id)
{
    Dwarf *dwarf = section_image_dwarf(unit->image);
    for (Dwarf_CU *found = NULL; dwarf_get_units(dwarf, found, &found, NULL, NULL, &unit->root, NULL) == 0;)
        if (unit->root.addr && id_of(found) == id)
            return dwarf_cu_info(found, &unit->version, NULL, NULL, NULL, NULL, NULL, &unit->offset_size) ==
                   0;
    return false;
}

/* Takes over the parts. NULL unless they hold the skeleton's unit. */
static struct split_unit *assemble(const struct split_source *source, Dwarf_Die *skeleton,
                                   const struct debug_file *file, GBytes *parts[UNIT_PARTS])
{
    Dwarf_Word first = base_attribute(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base);
    g_autoptr(GBytes) addresses =
        source->addresses ? bytes_slice(source->addresses, first, g_bytes_get_size(source->addresses) - first)
                          : NULL;
    g_autoptr(GBytes) strings = debug_file_section(file, ".debug_str.dwo", 0);
    struct split_unit *unit = g_new0(struct split_unit, 1);
    unit->range_lists = parts[PART_RANGE_LISTS] ? parts[PART_RANGE_LISTS] : source->range_lists;
    const struct image_section sections[] = {
        {".debug_info", parts[PART_INFO], 0},
        {".debug_abbrev", parts[PART_ABBREVIATIONS], 0},
        {".debug_str_offsets", parts[PART_STRING_OFFSETS], 0},
        {".debug_str", strings, 0},
        {".debug_addr", addresses, 0},
        {".debug_ranges", source->ranges, 0},
        {".debug_rnglists", unit->range_lists, 0},
    };
    unit->image = section_image_new(EM_NONE, sections, G_N_ELEMENTS(sections));
    if (find_root(unit, id_of(skeleton->cu))) {
        dwarf_lowpc(skeleton, &unit->base_address);
        Dwarf_Word base = base_attribute(skeleton, DW_AT_rnglists_base, DW_AT_GNU_ranges_base);
        /* A length of 64 bits follows an escape of 32. */
        size_t length_bytes = unit->offset_size == sizeof(uint32_t) ? 4 : 12;
        unit->ranges_base = unit->version < 5 ? RANGES_PADDING + base : 0;
        unit->lists_base = parts[PART_RANGE_LISTS] ? length_bytes + LISTS_HEADER_BYTES : base;
    } else {
        g_clear_pointer(&unit, split_unit_free);
    }
    for (int part = 0; part < UNIT_PARTS; part++)
        g_bytes_unref(parts[part]);
    return unit;
}

static struct split_unit *open_in_package(const struct split_source *source, Dwarf_Die *skeleton,
                                          const struct debug_file *package)
{
    g_autoptr(GBytes) index = debug_file_section(package, ".debug_cu_index", 0);
    struct unit_extent extents[UNIT_PARTS];
    if (!index || !dwarf_package_find(index, id_of(skeleton->cu), extents))
        return NULL;
    GBytes *parts[UNIT_PARTS];
    for (int part = 0; part < UNIT_PARTS; part++) {
        g_autoptr(GBytes) whole = debug_file_section(package, part_names[part], 0);
        parts[part] =
            extents[part].size ? bytes_slice(whole, extents[part].offset, extents[part].size) : NULL;
    }
    return assemble(source, skeleton, package, parts);
}

static struct split_unit *open_in_file(const struct split_source *source, Dwarf_Die *skeleton,
                                       const char *folder, const char *name)
{
    g_autofree char *path = g_canonicalize_filename(name, folder);
    struct debug_file *file = debug_file_open_split(path);
    /* With -fdebug-types-section, each type has a .debug_info.dwo of its own. */
    GBytes *parts[UNIT_PARTS];
    for (size_t i = 0; file && (parts[PART_INFO] = debug_file_section(file, part_names[PART_INFO], i)); i++) {
        for (int part = PART_INFO + 1; part < UNIT_PARTS; part++)
            parts[part] = debug_file_section(file, part_names[part], 0);
        struct split_unit *unit = assemble(source, skeleton, file, parts);
        if (unit) {
            unit->own_file = file;
            return unit;
        }
    }
    debug_file_free(file);
    return NULL;
}

struct split_unit *split_unit_open(struct split_source *source, Dwarf_Die *skeleton)
{
    struct split_unit *unit = NULL;
    for (guint i = 0; !unit && i < source->packages->len; i++)
        unit = open_in_package(source, skeleton, source->packages->pdata[i]);
    const char *name = split_unit_name(skeleton);
    if (unit || !name)
        return unit;
    Dwarf_Attribute attribute;
    const char *built_in = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    g_autofree char *folder = g_canonicalize_filename(built_in ? built_in : ".", source->folder);
    unit = open_in_file(source, skeleton, source->folder, name);
    return unit ? unit : open_in_file(source, skeleton, folder, name);
}

Dwarf_Die split_unit_root(const struct split_unit *unit)
{
    return unit->root;
}

/* Where the DIE's list begins in the unit's image; 0 when that cannot be told. */
static Dwarf_Word list_offset(const struct split_unit *unit, Dwarf_Attribute *ranges)
{
    Dwarf_Word offset = 0;
    if (dwarf_whatform(ranges) == DW_FORM_sec_offset) {
        /* dwarf_formudata() would look for the skeleton. */
        memcpy(&offset, ranges->valp, unit->offset_size);
        return unit->ranges_base + offset;
    }
    Dwarf_Word index = 0;
    g_autoptr(GBytes) entry =
        dwarf_formudata(ranges, &index) == 0
            ? bytes_slice(unit->range_lists, unit->lists_base + index * unit->offset_size, unit->offset_size)
            : NULL;
    if (!entry)
        return 0;
    memcpy(&offset, g_bytes_get_data(entry, NULL), unit->offset_size);
    return unit->lists_base + offset;
}

ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t offset, Dwarf_Addr *base,
                            Dwarf_Addr *start, Dwarf_Addr *end)
{
    /* Only the skeleton knows where a list lies and what it counts from, so libdw is told to resume there. */
    Dwarf_Attribute ranges;
    if (unit && offset == 0 && dwarf_attr(die, DW_AT_ranges, &ranges)) {
        offset = (ptrdiff_t)list_offset(unit, &ranges);
        *base = unit->base_address;
        if (offset <= 1)
            return -1;
    }
    return dwarf_ranges(die, offset, base, start, end);
}
